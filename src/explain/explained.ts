// What an explanation reads. An old or foreign log may lack any of it, and only an open request has some of it.

import { counted } from '../core/format.ts';
import type { AttemptRecord, Cause, OpenRecord, RequestRecord, Stall } from '../core/record.ts';

const NOTICEABLE_HOLD_MS = 250;

export interface Why {
  /** Null for a healthy request. */
  cause: Cause | null;
  text: string;
}

type Sparse<Fields> = { readonly [Key in keyof Fields]?: Fields[Key] | null };

export type ExplainedStall = Pick<Stall, 'kind'> & Sparse<Stall>;

export type ExplainedAttempt = Sparse<Omit<AttemptRecord, 'stalls'> & { stalls: readonly ExplainedStall[] }>;

/** A record that is open, finished, or read from a log. */
export interface Explained
  extends Sparse<Omit<OpenRecord, 'outcome' | 'totalMs' | 'stalls' | 'attempts'>>,
    Sparse<Pick<RequestRecord, 'outcome' | 'totalMs'>> {
  readonly stalls?: readonly ExplainedStall[];
  readonly attempts?: readonly ExplainedAttempt[];
}

export function isOpen(record: Explained): boolean {
  return record.outcome === null;
}

/** The request's length, or its age while it is open. */
export function elapsedMs(record: Explained): number | null {
  return record.totalMs ?? record.ageMs ?? null;
}

/** When the app began to get a reply that was held back, unless the delay was too short to notice. */
export function heldUntilMs({ committedMs, firstTokenMs }: Explained): number | null {
  if (committedMs == null || firstTokenMs == null) return null;
  return committedMs - firstTokenMs >= NOTICEABLE_HOLD_MS ? committedMs : null;
}

/** The text that had come by an instant, in tokens, or null if the record cannot tell. It is an estimate. */
export function tokensBy(record: Explained, atMs: number): number | null {
  if (atMs >= (record.lastTokenMs ?? Number.POSITIVE_INFINITY)) {
    return record.tokensSoFar ?? record.timeline?.at(-1)?.[1] ?? record.outputTokens ?? null;
  }
  return record.timeline?.findLast(([pointMs]) => pointMs <= atMs)?.[1] ?? null;
}

export function aboutTokens(tokens: number): string {
  return `about ${counted(tokens, 'token')}`;
}
