// What is read from a log. Another tool may have written it, so it can lack what our own records always have.
import type {
  Api,
  AttemptRecord,
  ClientRecord,
  RequestRecord,
  StageRecord,
  Stall,
  StallRecord,
} from '../core/record.ts';

export type LoggedStall = Omit<Stall, 'atMs'> & { atMs: number | null };

export interface LoggedAttempt extends Omit<AttemptRecord, 'stalls'> {
  stalls: LoggedStall[];
}

export interface LoggedRequest extends Omit<RequestRecord, 'api' | 'totalMs' | 'stalls' | 'attempts'> {
  /** Unlike `other`, an unknown API is in the figures. */
  api: Api | null;
  totalMs: number | null;
  stalls: LoggedStall[];
  attempts?: LoggedAttempt[];
}

/** `at` is empty when the line had no usable time. */
export type LoggedLine =
  LoggedRequest | (Omit<StallRecord, 'atMs'> & LoggedStall) | ClientRecord | StageRecord;
