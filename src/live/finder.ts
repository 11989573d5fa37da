import { matchBudget } from '../core/budget.ts';
import type { OpenRecord, RequestRecord } from '../core/record.ts';
import type { WatchedRequest } from '../core/sink.ts';
import { longestIdleMs } from '../core/task.ts';
import { ticketText } from '../explain/ticket.ts';
import { whyOf } from '../explain/why.ts';
import { bareId, idTest, spellingsOf } from '../log/id-match.ts';
import type { AdminDeps } from './deps.ts';
import { type History, identityOf } from './history.ts';
import { inBatches, parseInBatches } from './pieces.ts';
import { taskStepsOf } from './task-steps.ts';
import { isComparable, unusualAbout } from './usual.ts';
import type { Lookup, TaskLine, TaskSteps } from './views.ts';
import type { Workers } from './workers.ts';

type FoundRequest = Pick<Lookup, 'request' | 'client'>;

/** Finds one request, or its task, wherever it is: open, in memory or in the log. */
export class Finder {
  readonly #deps: AdminDeps;
  readonly #history: History;
  readonly #log: Workers | null;
  readonly #startedAtEpochMs: number;

  constructor(deps: AdminDeps, history: History, log: Workers | null) {
    this.#deps = deps;
    this.#history = history;
    this.#log = log;
    this.#startedAtEpochMs = deps.clock.epochMs();
  }

  async lookUp(id: string, compares: boolean, left: AbortSignal): Promise<Lookup | null> {
    const found = await this.#find(id, left);
    if (found === null) return null;
    const { budgets, publicUrl } = this.#deps.settings();
    const budget = matchBudget(budgets, found.request);
    return {
      ...found,
      why: whyOf(found.request, budget),
      unusual: compares && isComparable(found.request) ? await this.#unusualAbout(found.request, left) : null,
      ticket: ticketText(found.request, budget),
      publicUrl,
    };
  }

  async taskOf(id: string, left: AbortSignal): Promise<TaskSteps | null> {
    const request = (await this.#find(id, left))?.request;
    if (!request) return null;
    const { task } = request;
    if (task === null) return { steps: [], leftOut: 0, summary: '', ended: true };
    const { clock, settings } = this.#deps;
    const { idleMs } = settings().tasks;
    const isOfTask = (line: TaskLine): boolean => line.task === task;
    const open = [
      ...this.#history.stalledElsewhere.filter(isOfTask),
      ...(await this.snapshots([...this.#history.unrecorded], isOfTask)),
    ];
    const kept = [...this.#history.all(), ...this.#history.stages.toArray()].filter(isOfTask);
    const stepsWith = (logged: readonly TaskLine[]): TaskSteps => {
      const lines = [request, ...logged, ...open, ...kept].map((line) => [identityOf(line), line] as const);
      return taskStepsOf(request.id, [...new Map(lines).values()], idleMs, clock.epochMs());
    };
    const known = stepsWith([]);
    const [first] = known.steps;
    // An inferred task is named after its first call, so nothing came before that one.
    const isFirstCall = first?.line.type === 'request' && first.line.id === task;
    const mayReachBackTo = (first?.startedAtEpochMs ?? 0) - (isFirstCall ? 0 : longestIdleMs(idleMs));
    if (this.#log === null || mayReachBackTo > this.#unbrokenSince()) return known;
    const logged = await this.#log.ask({ about: 'task', task, aroundEpochMs: Date.parse(request.at) }, left);
    return stepsWith(await parseInBatches<TaskLine>(logged));
  }

  /** Of the calls that have no record yet when they are reached, the first `limit` that are wanted. */
  async snapshots(
    calls: readonly WatchedRequest[],
    isWanted: (record: OpenRecord) => boolean,
    limit = Infinity,
  ): Promise<OpenRecord[]> {
    const records: OpenRecord[] = [];
    for await (const few of inBatches(calls)) {
      const open = few.filter((call) => this.#history.unrecorded.has(call));
      if (records.push(...open.map((call) => call.snapshot()).filter(isWanted)) >= limit) break;
    }
    return records.slice(0, limit);
  }

  /** The latest calls may all be part of the same slowdown, so they serve only if the log has no earlier ones. */
  async #unusualAbout(request: RequestRecord, left: AbortSignal): Promise<string | null> {
    const logged = await this.#log?.ask({ about: 'unusual', request }, left).catch(() => '');
    return logged ? JSON.parse(logged) : unusualAbout(request, this.#history.requests.toArray());
  }

  async #find(id: string, left: AbortSignal): Promise<FoundRequest | null> {
    const calls = [...this.#history.unrecorded];
    const isNamed = idTest({ spellings: spellingsOf(id), ownOnly: true });
    const ownId = bareId(id);
    // Our own id is the usual one, and is quick to compare.
    const request =
      calls.find((call) => call.id === ownId)?.snapshot() ??
      this.#history.all().find((record) => record.id === ownId) ??
      (await this.snapshots(calls, isNamed, 1))[0] ??
      this.#history.all().find(isNamed) ??
      this.#history.stalledElsewhere.find(isNamed);
    if (!request) return this.#findInLog(id, left);
    const { clients, requests } = this.#history;
    const client = clients.toArray().findLast((line) => line.id === request.id) ?? null;
    if (client !== null || request.outcome === null || requests.toArray().includes(request))
      return { request, client };
    // A stall is kept for longer than the client timings around it.
    const logged = await this.#findInLog(request.id, left).catch(() => null);
    return { request, client: logged?.client ?? null };
  }

  async #findInLog(id: string, left: AbortSignal): Promise<FoundRequest | null> {
    return this.#log && JSON.parse(await this.#log.ask({ about: 'request', id }, left));
  }

  /** Memory holds every request of this process that ended after this time. */
  #unbrokenSince(): number {
    // Of other instances it may lack any.
    if (this.#deps.others) return Number.POSITIVE_INFINITY;
    const [oldest] = this.#history.requests.toArray();
    return Math.max(this.#startedAtEpochMs, oldest ? Date.parse(oldest.at) + oldest.totalMs : 0);
  }
}
