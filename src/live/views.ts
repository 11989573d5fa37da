// What the live page reads. The page bundles this file, so it imports nothing that needs Node.

import type { Summary } from '../analysis/statistics.ts';
import type { ShareVerdict, Verdict } from '../analysis/verdicts.ts';
import type { ClientSetting } from '../core/base-url.ts';
import {
  type Cause,
  type ClientRecord,
  type OpenRecord,
  OUTCOMES,
  type RequestRecord,
  type StageRecord,
} from '../core/record.ts';
import type { RequestMeasure } from '../core/samples.ts';

/** How far back each range reads the log. */
export const RANGE_MS = { hour: 3_600_000, day: 86_400_000, week: 604_800_000 } as const;
export type RangeName = keyof typeof RANGE_MS;
export const RANGE_NAMES: readonly RangeName[] = ['hour', 'day', 'week'];

export const OUTCOME_CHOICES = ['stalled', 'failed', 'rescued', ...OUTCOMES] as const;

/** How many models, and how many apps, an answer offers for the page's filters. */
export const MAX_NAMES = 200;
/** In one chart. */
export const MAX_LINES = 6;

export interface Overview {
  ready: boolean;
  proxyUrl: string;
  /** Never an upstream's URL, which may hold credentials. */
  upstreams: ({ name: string } & ClientSetting)[];
  open: number;
  stalled: number;
  /** Since the start. */
  finished: number;
  /** The finished requests in memory, with those that came from the log. */
  kept: number;
  /** A call to a model is open or in memory, as opposed to a browser's or a probe's stray GET. */
  hasModelCall: boolean;
  /** `reading` while the history is on its way from the log. */
  log: 'off' | 'reading' | 'read' | 'unreadable';
}

export interface Lookup {
  request: RequestRecord | OpenRecord;
  client: ClientRecord | null;
  why: { cause: Cause | null; text: string };
  /** How a good call differs from its model's usual ones, if it does. */
  unusual: string | null;
  /** What a provider's support needs, as plain text. */
  ticket: string;
  /** Where a link to it must point, if not at the page's own address. */
  publicUrl: string | null;
}

export type TaskLine = RequestRecord | OpenRecord | StageRecord;

export interface TaskStep {
  line: TaskLine;
  startedAtEpochMs: number;
  /** The time after a call in which no call was open. */
  pause?: { name: string; ms: number };
  /** A call's place in its task, from 1. */
  number?: number;
}

export interface TaskSteps {
  /** In the order of their starts. */
  steps: TaskStep[];
  /** Where the whole task's time went, in words. */
  summary: string;
  leftOut: number;
  /** It has been idle for so long that no further call can join it. */
  ended: boolean;
}

/** One measure of one model under one budget. */
export interface ModelTail {
  model: string | null;
  budget: string;
  requests: number;
  failed: number;
  stalled: number;
  /** The samples that are only a lower bound: their requests stalled and never finished. */
  unfinished: number;
  figures: Summary | null;
  /** The budget's objective for the measure, judged on this model's requests alone; of several, the worst. */
  verdict: Verdict | null;
  /** On any measure or share. */
  isOver: boolean;
  p95LimitMs: number | null;
  /** The shares of failed or stalled requests that are over the budget's `max`, for this model alone. */
  sharesOver: ShareVerdict[];
  trend: Trend;
}

/** `x` holds the steps' starts. */
export interface Steps {
  x: number[];
  stepMs: number;
}

/** A value for each step, or null where there was no request. `counts` are the samples behind each p95. */
export type Trend = Record<'p95' | 'failed' | 'counts', (number | null)[]>;

export interface Tails {
  /** The requests behind the figures, from the first one's arrival to the last one's end. */
  window: { requests: number; fromEpochMs: number; toEpochMs: number } | null;
  /** For a range: when the log was read, and whether it held more than the figures may. */
  reading: { atEpochMs: number; cutShort: boolean } | null;
  verdicts: Verdict[];
  shares: ShareVerdict[];
  /** The measures on which some model is over its objective. */
  measuresOver: RequestMeasure[];
  /** Also of the rows that are left out. */
  names: { models: string[]; apps: string[] };
  /** Those with the most claim to a line first. */
  models: ModelTail[];
  modelsLeftOut: number;
  steps: Steps;
}

/** Tells a row of tails from the others, from one answer to the next. */
export function tailKey({ model, budget }: Pick<ModelTail, 'model' | 'budget'>): string {
  return JSON.stringify([model, budget]);
}
