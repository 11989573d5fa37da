import type { OpenRecord, StallKind, StallRecord } from '../../core/record.ts';

/** What the stalls of a group have in common. It is all null for the group that takes those past the bound. */
export interface GroupLabels {
  budget: string | null;
  upstream: string | null;
  model: string | null;
  kind: StallKind | null;
}

/** A request that has stalled, which may be open in another instance. */
export interface StalledStream {
  upstream: string | null;
  stalledNow: readonly StallKind[];
}

export interface FlaggedStall {
  stall: StallRecord;
  soFar: OpenRecord;
}

/** The stalls of one budget, upstream, model and kind, from the first until they are resolved. */
export class StallGroup {
  readonly labels: GroupLabels;
  latest: FlaggedStall;
  total = 0;
  /** The stalls that no message has counted yet. */
  untold = 0;
  toldAt = Number.NEGATIVE_INFINITY;
  /** Null until a look finds none of its streams stalled. */
  #quietSinceAt: number | null = null;
  /** The open requests that have stalled, so there are never more than the proxy admits. */
  readonly #streams = new Set<StalledStream>();

  constructor(labels: GroupLabels, first: FlaggedStall) {
    this.labels = labels;
    this.latest = first;
  }

  add(flagged: FlaggedStall, request: StalledStream): void {
    this.latest = flagged;
    this.total++;
    this.untold++;
    this.#quietSinceAt = null;
    this.#streams.add(request);
  }

  forget(request: StalledStream): void {
    this.#streams.delete(request);
  }

  /** No hook says that a stream has recovered, so the group has to look. */
  look(now: number): void {
    this.#quietSinceAt = this.#isStalled() ? null : (this.#quietSinceAt ?? now);
  }

  /** Whether it has something to say: more stalls, or that they are over. */
  isDue(now: number, everyMs: number): boolean {
    if (now < this.toldAt + everyMs) return false;
    return this.untold > 0 || (this.#quietSinceAt !== null && now >= this.#quietSinceAt + everyMs);
  }

  #isStalled(): boolean {
    const { kind } = this.labels;
    for (const { stalledNow } of this.#streams) {
      if (kind === null ? stalledNow.length > 0 : stalledNow.includes(kind)) return true;
    }
    return false;
  }
}
