import type { RequestRecord } from '../../core/record.ts';

/** A spell in which an upstream's traffic is at its fallback. A receiver hears once that it has moved, and once that it is back. */
export interface Move {
  upstream: string;
  /** The latest request that the fallback answered, and how many it has. */
  latest: RequestRecord;
  total: number;
  next: 'moved' | 'back';
  toldAt: number;
}
