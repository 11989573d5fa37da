import { TransientSet } from '../core/transient-set.ts';

const MAX_BYTES = 128 * 1024 * 1024;
/** Shedding goes a little further than it must, so that the next chunk does not start it again. */
const SHED_TO_SHARE = 15 / 16;
/** A request that keeps no more than this is not counted, which spares every ordinary stream the bookkeeping. */
export const UNCOUNTED_BYTES = 8 * 1024;

/** What is given up, in this order. docs/limits.md says what each costs. */
const DETAILS = ['sample', 'document'] as const;
export type Detail = (typeof DETAILS)[number];

export interface MemoryUser {
  readonly id: string;
  /** Roughly. */
  readonly keptBytes: number;
  /** What the bound last counted for it. */
  countedBytes: number;
  shed(detail: Detail): void;
}

/** The one bound on the memory of measuring. Past it, the requests that use the most give up detail. */
export class MemoryBound {
  readonly #maxBytes: number;
  readonly #users = new TransientSet<MemoryUser>();
  #bytes = 0;
  #shedding = false;

  constructor(maxBytes = MAX_BYTES) {
    this.#maxBytes = maxBytes;
  }

  /** To be called when what a request keeps may have changed. */
  recount(user: MemoryUser): void {
    const bytes = user.keptBytes;
    const counted = bytes > UNCOUNTED_BYTES ? bytes : 0;
    if (counted === user.countedBytes) return;
    if (user.countedBytes === 0) this.#users.add(user);
    else if (counted === 0) this.#users.delete(user);
    this.#bytes += counted - user.countedBytes;
    user.countedBytes = counted;
    if (this.#bytes > this.#maxBytes && !this.#shedding) this.#shed();
  }

  #shed(): void {
    this.#shedding = true;
    const heaviestFirst = [...this.#users].sort((a, b) => b.countedBytes - a.countedBytes);
    for (const detail of DETAILS) {
      for (const user of heaviestFirst) {
        if (this.#bytes <= this.#maxBytes * SHED_TO_SHARE) break;
        user.shed(detail);
        this.recount(user);
      }
    }
    this.#shedding = false;
  }
}
