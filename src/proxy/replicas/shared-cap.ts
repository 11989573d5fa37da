import type { Replica } from './replica.ts';

/** An upstream's `maxConcurrent`, where other instances take slots too. */
export interface SharedCap {
  /** Slots can be taken only while it is open, which is while we know what the others hold. */
  isOpen(): boolean;
  /** Calls `then` while it is open, after the queue has had its turn. */
  whenOpen(then: () => void): void;
  /** How many of the replica's slots this instance may hold now. */
  limitOf(replica: Replica, cap: number): number;
  onVacated(): void;
}
