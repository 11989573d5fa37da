import type { OpenRecord, RequestRecord, StallKind, StallRecord } from './record.ts';

/** A request that has stalled, which may be open in another instance. */
export interface StalledStream {
  upstream: string | null;
  stalledNow: readonly StallKind[];
}

/** Tells one receiver of stalls, and of moves to a fallback. */
export interface Notifier {
  onStall(stall: StallRecord, stream: StalledStream, soFar: OpenRecord): void;
  /** The stream has ended. */
  forget(stream: StalledStream): void;
  /** The fallback has answered this request. */
  noteFallback(record: RequestRecord): void;
  close(): Promise<void>;
}
