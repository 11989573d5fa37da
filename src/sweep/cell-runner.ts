// Puts one level of load on the server, as a closed loop or at a rate, and sums up what came back.
import type { Clock } from '../core/clock.ts';
import type { Random } from '../core/random.ts';
import type { RequestRecord } from '../core/record.ts';
import type { SweepRequest } from './caller.ts';
import { buildCell, type Cell } from './cell.ts';
import { runClosedLoop, type SentRequest } from './closed-loop.ts';
import type { EngineSampler } from './engine-sampler.ts';
import { type Departure, poissonSchedule, runOpenLoop } from './open-loop.ts';
import { MAX_CELL_REQUESTS, measuredAt, type Plan, sentAt, workAt } from './plan.ts';
import type { Shape } from './prompts.ts';

/** A shorter delay of ours is scheduling noise. */
const LATE_MS = 100;

interface Answer {
  record: RequestRecord;
  promptCut: boolean;
}

interface CellSetup {
  plan: Plan;
  model: string;
  shape: Shape;
  level: number;
  clock: Clock;
  signal: AbortSignal;
  random: Random;
  engine: EngineSampler;
  send(
    request: Pick<SweepRequest, 'app' | 'inFlight' | 'dueAt' | 'heldBack' | 'onEnded'>,
    measured: boolean,
  ): Promise<Answer | null>;
  onProgress(work: number): void;
}

/** A request that has ended. Its record may follow later, and the next request does not wait for that. */
interface EndedRequest {
  reply: Promise<Answer | null>;
}

export async function runCell(setup: CellSetup): Promise<Cell> {
  const { plan, model, shape, level, clock, signal } = setup;
  const atRate = plan.load === 'rate';
  const requests = measuredAt(plan, level);
  const advance = progressOf(setup);
  let heldBack = 0;
  let sentLate = 0;
  const send = ({ measured, ...departure }: Partial<Departure>): Promise<EndedRequest> =>
    new Promise((resolve) => {
      const onEnded = (): void => {
        advance();
        resolve({ reply });
      };
      if (measured && departure.heldBack) heldBack++;
      else if (measured && clock.now() - (departure.dueAt ?? Number.POSITIVE_INFINITY) > LATE_MS) sentLate++;
      const app = `sweep:${shape.name}${atRate ? `@${level}/s` : ''}`;
      const reply = setup.send({ app, ...departure, onEnded }, measured === true);
    });

  const stopSampling = setup.engine.start();
  const before = performance.eventLoopUtilization();
  const ended = await (atRate
    ? runOpenLoop({
        schedule: poissonSchedule(level, requests ?? 0, setup.random),
        maxInFlight: plan.maxInFlight,
        clock,
        signal,
        send,
      })
    : runClosedLoop({
        concurrency: level,
        requests: requests ?? MAX_CELL_REQUESTS,
        durationMs: plan.durationMs,
        clock,
        signal,
        send: (measured) => send({ measured, inFlight: level }),
      }));
  const engine = stopSampling();
  const busyShare = performance.eventLoopUtilization(before).utilization;
  const sent: SentRequest<RequestRecord>[] = await Promise.all(
    ended.map(async (one) => ({ ...one, result: (await one.result?.reply)?.record ?? null })),
  );
  const answers = await Promise.all(ended.map((one) => (one.measured ? one.result?.reply : null)));
  const measured = sent.filter((one) => one.measured && one.result !== null).length;
  return buildCell({
    model,
    shape,
    concurrency: atRate ? null : level,
    rate: atRate ? level : null,
    requests: requests ?? measured,
    partial: requests === null ? signal.aborted : measured < requests,
    sent,
    slos: plan.slos,
    heldBack,
    cutPrompts: answers.filter((answer) => answer?.promptCut).length,
    sentLate,
    busyShare,
    engine,
  });
}

/** The function to call as each request ends. */
function progressOf({ plan, shape, level, clock, onProgress }: CellSetup): () => void {
  const work = workAt(plan, shape, level);
  const toSend = sentAt(plan, level);
  const beganAt = clock.now();
  let share = 0;
  return () => {
    const reached = toSend === null ? (clock.now() - beganAt) / (plan.durationMs ?? 1) : share + 1 / toSend;
    onProgress(work * (Math.min(1, reached) - share));
    share = Math.min(1, reached);
  };
}
