// Runs a plan: a probe of each model, then its cells and its chains, one after another.

import { randomBytes, randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Clock } from '../core/clock.ts';
import { seededRandom } from '../core/random.ts';
import type { RequestRecord } from '../core/record.ts';
import { foldTask, type Task } from '../core/task.ts';
import { COOLING_MS } from '../proxy/upstream/closing-habit.ts';
import type { Caller, SweepRequest } from './caller.ts';
import { buildCell, buildChainResult, type Cell, type ChainResult, failureClassOf } from './cell.ts';
import { closedSchedule } from './closed-loop.ts';
import { findGauges, sampleGauges } from './engine-sampler.ts';
import { type Departure, runLoop } from './loop.ts';
import { poissonSchedule } from './open-loop.ts';
import { MAX_CELL_REQUESTS, measuredAt, OPENING, type Plan, sentAt } from './plan.ts';
import { buildPlaybook, type Play } from './playbook.ts';
import { probe } from './probe.ts';
import { followUp, freshened, makePrompt, type Prompt, type Shape, wasCut } from './prompts.ts';
import { type Recommendation, recommend } from './recommendation.ts';
import type { SweepReply } from './reply.ts';
import type { Target } from './requests.ts';
import { cellName } from './wording.ts';

/** A shorter delay of ours is scheduling noise. */
const LATE_MS = 100;

export interface SweepResult {
  interrupted: boolean;
  cells: Cell[];
  chains: ChainResult[];
  playbook: Play[];
  recommendation: Recommendation;
}

interface SweepSetup {
  plan: Plan;
  caller: Caller;
  clock: Clock;
  signal: AbortSignal;
  /** A probe, a cell or a model's chains have begun. */
  onPart(label: string): void;
  /** The share of that part that is done. */
  onProgress(share: number): void;
  /** A measured request has ended. */
  onRecord(record: RequestRecord): void;
  /** The first failure of its class in this part. */
  onFailure(reason: string): void;
}

/** A request that has ended. Its record may follow later, and the next request does not wait for that. */
interface EndedRequest {
  record: Promise<RequestRecord | null>;
}

export class Sweeper {
  readonly #setup: SweepSetup;
  /** Differs in each run, so that a cache filled by the last one is of no help. */
  readonly #random = seededRandom(randomInt(2 ** 32));
  readonly #failuresSeen = new Set<string>();
  #gaugesPath: string | null = null;
  #promptsTaken = 0;

  constructor(setup: SweepSetup) {
    this.#setup = setup;
  }

  async run(first: Omit<Target, 'model'>): Promise<SweepResult> {
    const { plan, caller, signal } = this.#setup;
    const targets: Target[] = [];
    for (const model of plan.models) targets.push(await this.#probe({ ...first, model }));
    this.#gaugesPath = await findGauges(caller.gauges, signal);

    const cells: Cell[] = [];
    const chains: ChainResult[] = [];
    for (const target of targets) {
      // Every model meets the user's prompts in the same order. The probe had the first.
      this.#promptsTaken = 1;
      for (const shape of plan.shapes) {
        for (const level of plan.levels)
          if (!signal.aborted) cells.push(await this.#cell(target, shape, level));
      }
      if (plan.chains > 0 && !signal.aborted) chains.push(await this.#chains(target));
    }
    const measured = {
      cells: cells.filter(({ requests }) => requests > 0),
      chains: chains.filter(({ requests }) => requests > 0),
    };
    return {
      interrupted: signal.aborted,
      ...measured,
      playbook: buildPlaybook(measured.cells, plan.slos, plan.demand),
      recommendation: recommend(measured.cells, measured.chains, plan.slos),
    };
  }

  async #probe(first: Target): Promise<Target> {
    const { caller, onFailure } = this.#setup;
    this.#begin(`${first.model} probe`);
    this.#promptsTaken = 0;
    const prompt = this.#nextPrompt(OPENING);
    const settled = await probe(first, (target) =>
      caller.send({ target, prompt, maxTokens: OPENING.outputTokens, app: 'sweep:probe' }),
    );
    if (settled.passingFailure !== null) onFailure(settled.passingFailure);
    // Time for the pool to see whether the server closes its connection after a stream.
    await sleep(COOLING_MS);
    return settled.target;
  }

  async #cell(target: Target, shape: Shape, level: number): Promise<Cell> {
    const { plan, caller, clock, signal, onProgress } = this.#setup;
    const [concurrency, rate] = plan.load === 'rate' ? [null, level] : [level, null];
    const place = { model: target.model, shape: shape.name, concurrency, rate };
    this.#begin(cellName(place));
    const app = `sweep:${shape.name}${rate === null ? '' : `@${rate}/s`}`;
    const [requests, toSend] = [measuredAt(plan, level), sentAt(plan, level)];
    const size = { concurrency: level, requests: requests ?? MAX_CELL_REQUESTS, durationMs: plan.durationMs };
    const schedule =
      rate === null ? closedSchedule(size, clock) : poissonSchedule(rate, size.requests, this.#random);
    const beganAt = clock.now();
    const counts = { ended: 0, sentLate: 0, cutPrompts: 0 };
    const send = ({ measured, dueAt, heldBack, inFlight }: Departure): Promise<EndedRequest> =>
      new Promise((resolve) => {
        const onEnded = (): void => {
          onProgress(toSend ? ++counts.ended / toSend : (clock.now() - beganAt) / (plan.durationMs ?? 1));
          resolve({ record });
        };
        if (measured && !heldBack && clock.now() - dueAt > LATE_MS) counts.sentLate++;
        const prompt = this.#nextPrompt(shape);
        const departure = rate === null ? { inFlight: level } : { inFlight, dueAt, heldBack };
        const request = { ...departure, target, app, prompt, maxTokens: shape.outputTokens, onEnded };
        const record = this.#send(request, measured).then((reply) => {
          if (measured && reply && wasCut(prompt, reply.record)) counts.cutPrompts++;
          return reply?.record ?? null;
        });
      });

    const stopSampling = sampleGauges(caller.gauges, this.#gaugesPath);
    const before = performance.eventLoopUtilization();
    const ended = await runLoop({
      schedule,
      maxInFlight: concurrency ?? plan.maxInFlight,
      clock,
      signal,
      send,
    });
    const engine = stopSampling();
    const busyShare = performance.eventLoopUtilization(before).utilization;
    const sent = await Promise.all(
      ended.map(async (one) => ({ ...one, result: (await one.result?.record) ?? null })),
    );
    const measured = sent.filter((one) => one.measured && one.result !== null).length;
    return buildCell({
      ...place,
      ...counts,
      outputLimit: shape.outputTokens,
      requests: requests ?? measured,
      partial: requests === null ? signal.aborted : measured < requests,
      sent,
      slos: plan.slos,
      busyShare,
      engine,
    });
  }

  /** One at a time, so that a task's time is the model's and not a queue's. */
  async #chains(target: Target): Promise<ChainResult> {
    const { plan, signal, onProgress } = this.#setup;
    this.#begin(`${target.model} chains`);
    const tasks: Task[] = [];
    const records: RequestRecord[] = [];
    while (tasks.length < plan.chains && !signal.aborted) {
      const calls = await this.#chain(target);
      let task: Task | null = null;
      for (const call of calls) task = foldTask(task, call.task ?? call.id, call, Date.parse(call.at));
      if (task !== null) tasks.push(task);
      records.push(...calls);
      onProgress(tasks.length / plan.chains);
    }
    return buildChainResult(target.model, plan, tasks, records);
  }

  /** A failed call ends its chain. One that is interrupted is left out whole, or it would pass for a short task. */
  async #chain(target: Target): Promise<RequestRecord[]> {
    const { plan, onRecord } = this.#setup;
    const task = `chain-${randomBytes(6).toString('hex')}`;
    const maxTokens = OPENING.outputTokens;
    const calls: RequestRecord[] = [];
    let prompt = this.#nextPrompt(OPENING);
    do {
      const reply = await this.#send({ target, prompt, maxTokens, app: 'sweep:chain', task }, false);
      if (reply === null) return [];
      calls.push(reply.record);
      prompt = followUp(prompt, reply.answer);
    } while (calls.length < plan.steps && calls.at(-1)?.outcome === 'ok');
    for (const call of calls) onRecord(call);
    return calls;
  }

  async #send(request: SweepRequest, logged: boolean): Promise<SweepReply | null> {
    const { caller, onRecord, onFailure } = this.#setup;
    const reply = await caller.send(request);
    if (reply === null) return null;
    if (logged) onRecord(reply.record);
    if (reply.reason !== null && !this.#failuresSeen.has(failureClassOf(reply.record))) {
      this.#failuresSeen.add(failureClassOf(reply.record));
      onFailure(reply.reason);
    }
    return reply;
  }

  #begin(label: string): void {
    this.#failuresSeen.clear();
    this.#setup.onPart(label);
  }

  #nextPrompt(shape: Shape): Prompt {
    const own = this.#setup.plan.own?.prompts ?? [];
    const taken = this.#promptsTaken++;
    const prompt = own[taken % own.length];
    if (prompt === undefined) return makePrompt(shape, this.#random);
    return taken < own.length ? prompt : freshened(prompt, this.#random);
  }
}
