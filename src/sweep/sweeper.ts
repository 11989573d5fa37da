// Runs a plan: a probe of each model, then its cells and its chains, one after another.

import { randomBytes, randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Clock } from '../core/clock.ts';
import { seededRandom } from '../core/random.ts';
import type { RequestRecord } from '../core/record.ts';
import { foldTask, type Task } from '../core/task.ts';
import { COOLING_MS } from '../proxy/upstream/closing-habit.ts';
import type { Caller, SweepRequest } from './caller.ts';
import { buildChainResult, type Cell, type ChainResult, failureClassOf } from './cell.ts';
import { runCell } from './cell-runner.ts';
import { EngineSampler } from './engine-sampler.ts';
import { OPENING, type Plan } from './plan.ts';
import { buildPlaybook, type Play } from './playbook.ts';
import { probe } from './probe.ts';
import { followUp, freshened, makePrompt, type Prompt, type Shape, wasCut } from './prompts.ts';
import { type Recommendation, recommend } from './recommendation.ts';
import type { SweepReply } from './reply.ts';
import type { Target } from './requests.ts';
import { cellName } from './wording.ts';

export interface SweepResult {
  interrupted: boolean;
  cells: Cell[];
  chains: ChainResult[];
  playbook: Play[];
  recommendation: Recommendation;
}

interface SweepListener {
  /** A cell or a model's chains have begun. */
  onPart(label: string): void;
  /** `work` is what the request was expected to take, in the unit of `Cost.work`. */
  onProgress(work: number): void;
  /** A measured request has ended. */
  onRecord(record: RequestRecord): void;
  /** The first failure of its class in this part. */
  onFailure(reason: string): void;
}

interface SweepSetup {
  plan: Plan;
  caller: Pick<Caller, 'send' | 'gauges'>;
  clock: Clock;
  signal: AbortSignal;
  listener: SweepListener;
}

export class Sweeper {
  readonly #setup: SweepSetup;
  /** Differs in each run, so that a cache filled by the last one is of no help. */
  readonly #random = seededRandom(randomInt(2 ** 32));
  readonly #failuresSeen = new Set<string>();
  readonly #engine: EngineSampler;
  #promptsTaken = 0;

  constructor(setup: SweepSetup) {
    this.#setup = setup;
    this.#engine = new EngineSampler(setup.caller.gauges, setup.clock);
  }

  async run(first: Omit<Target, 'model'>): Promise<SweepResult> {
    const { plan, signal } = this.#setup;
    const targets: Target[] = [];
    for (const model of plan.models) targets.push(await this.#probe({ ...first, model }));
    await this.#engine.find(signal);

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
    const { caller, listener } = this.#setup;
    this.#begin(`${first.model} probe`);
    this.#promptsTaken = 0;
    const request = {
      prompt: this.#nextPrompt(OPENING),
      maxTokens: OPENING.outputTokens,
      app: 'sweep:probe',
    };
    const settled = await probe(first, (target) => caller.send({ ...request, target }));
    listener.onProgress(OPENING.outputTokens);
    if (settled.passingFailure !== null) listener.onFailure(settled.passingFailure);
    // Time for the pool to see whether the server closes its connection after a stream.
    await sleep(COOLING_MS);
    return settled.target;
  }

  #cell(target: Target, shape: Shape, level: number): Promise<Cell> {
    const { plan, clock, signal, listener } = this.#setup;
    const { model } = target;
    this.#begin(cellName({ model, shape: shape.name, concurrency: null, rate: null, [plan.load]: level }));
    return runCell({
      plan,
      model,
      shape,
      level,
      clock,
      signal,
      random: this.#random,
      engine: this.#engine,
      send: async (request, measured) => {
        const prompt = this.#nextPrompt(shape);
        const reply = await this.#send(
          { ...request, target, maxTokens: shape.outputTokens, prompt },
          measured,
        );
        return reply && { record: reply.record, promptCut: wasCut(prompt, reply.record) };
      },
      onProgress: (work) => listener.onProgress(work),
    });
  }

  /** One at a time, so that a task's time is the model's and not a queue's. */
  async #chains(target: Target): Promise<ChainResult> {
    const { plan, signal } = this.#setup;
    this.#begin(`${target.model} chains`);
    const tasks: Task[] = [];
    const records: RequestRecord[] = [];
    while (tasks.length < plan.chains && !signal.aborted) {
      const calls = await this.#chain(target);
      let task: Task | null = null;
      for (const call of calls) task = foldTask(task, call.task ?? call.id, call, Date.parse(call.at));
      if (task !== null) tasks.push(task);
      records.push(...calls);
    }
    return buildChainResult({ model: target.model, steps: plan.steps, slos: plan.slos }, tasks, records);
  }

  /** A failed call ends its chain. One that is interrupted is left out whole, or it would pass for a short task. */
  async #chain(target: Target): Promise<RequestRecord[]> {
    const { plan, listener } = this.#setup;
    const task = `chain-${randomBytes(6).toString('hex')}`;
    const maxTokens = OPENING.outputTokens;
    const calls: RequestRecord[] = [];
    let prompt = this.#nextPrompt(OPENING);
    do {
      const reply = await this.#send({ target, prompt, maxTokens, app: 'sweep:chain', task }, false);
      if (reply === null) return [];
      calls.push(reply.record);
      listener.onProgress(maxTokens);
      prompt = followUp(prompt, reply.answer);
    } while (calls.length < plan.steps && calls.at(-1)?.outcome === 'ok');
    listener.onProgress((plan.steps - calls.length) * maxTokens);
    for (const call of calls) listener.onRecord(call);
    return calls;
  }

  async #send(request: SweepRequest, logged: boolean): Promise<SweepReply | null> {
    const { caller, listener } = this.#setup;
    const reply = await caller.send(request);
    if (reply === null) return null;
    if (logged) listener.onRecord(reply.record);
    if (reply.reason !== null && !this.#failuresSeen.has(failureClassOf(reply.record))) {
      this.#failuresSeen.add(failureClassOf(reply.record));
      listener.onFailure(reply.reason);
    }
    return reply;
  }

  #begin(label: string): void {
    this.#failuresSeen.clear();
    this.#setup.listener.onPart(label);
  }

  #nextPrompt(shape: Shape): Prompt {
    const own = this.#setup.plan.own?.prompts ?? [];
    const taken = this.#promptsTaken++;
    const prompt = own[taken % own.length];
    if (prompt === undefined) return makePrompt(shape, this.#random);
    return taken < own.length ? prompt : freshened(prompt, this.#random);
  }
}
