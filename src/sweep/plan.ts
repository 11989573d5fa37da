// What a sweep will do, and what that will cost.
import { requestsToSend } from './closed-loop.ts';
import { arrivalsToSend } from './open-loop.ts';
import type { PromptFile } from './prompt-file.ts';
import { FOLLOW_UP_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS, type Shape } from './prompts.ts';
import type { Slo } from './slo.ts';

/** A cell's records stay in memory until they are summed up. */
export const MAX_CELL_REQUESTS = 100_000;

export interface Plan {
  models: string[];
  /** What a level holds fixed: requests at once, or requests a second. */
  load: 'concurrency' | 'rate';
  /** Lowest first. */
  levels: number[];
  /** The bound on open requests at a rate. */
  maxInFlight: number;
  shapes: Shape[];
  /** Measured requests in each cell, unless `durationMs` is set. */
  requests: number;
  durationMs: number | null;
  chains: number;
  steps: number;
  /** Tightest first. */
  slos: Slo[];
  /** The requests a second to size a fleet for. */
  demand: number | null;
  timeoutMs: number;
  /** The user's own prompts, with their mean size. */
  own: (PromptFile & { tokens: number }) | null;
}

/** What depends on the server's speed is null: a closed loop with a duration sends as much as is answered. */
export interface Cost {
  requests: number | null;
  /** The part of `requests` that is measured in cells, and the part that is sent in chains. */
  measured: number | null;
  chained: number;
  inputTokens: number | null;
  /** If every reply runs to its limit. */
  outputTokens: number | null;
}

/** The shape of a probe, and of a chain's first call. */
export const OPENING: Shape = {
  name: 'short/short',
  inputTokens: INPUT_TOKENS.short,
  outputTokens: OUTPUT_TOKENS.short,
};

/** How many requests a cell measures, or null if that depends on the server. */
export function measuredAt({ load, requests, durationMs }: Plan, level: number): number | null {
  if (durationMs === null) return requests;
  return load === 'rate' ? Math.round((level * durationMs) / 1000) : null;
}

/** With warm-up and cool-down. */
export function sentAt(plan: Plan, level: number): number | null {
  const measured = measuredAt(plan, level);
  if (measured === null) return null;
  return plan.load === 'rate' ? arrivalsToSend(measured) : requestsToSend(level, measured);
}

export function costOf(plan: Plan): Cost {
  const { models, levels, shapes, chains, steps, own } = plan;
  const each = { requests: 0, measured: 0, inputTokens: 0, outputTokens: 0 };
  const add = (count: number, shape: Shape, historyTokens = 0): void => {
    each.requests += count;
    each.inputTokens += count * ((own?.tokens ?? shape.inputTokens) + historyTokens);
    each.outputTokens += count * shape.outputTokens;
  };
  add(1, OPENING);
  for (const shape of shapes) {
    for (const level of levels) {
      add(sentAt(plan, level) ?? 0, shape);
      each.measured += measuredAt(plan, level) ?? 0;
    }
  }
  const historyTokens = ((steps - 1) / 2) * (OPENING.outputTokens + FOLLOW_UP_TOKENS);
  add(chains * steps, OPENING, historyTokens);
  const known = levels.every((level) => measuredAt(plan, level) !== null);
  const inAll = (amount: number): number | null => (known ? Math.round(models.length * amount) : null);
  return {
    requests: inAll(each.requests),
    measured: inAll(each.measured),
    chained: models.length * chains * steps,
    inputTokens: inAll(each.inputTokens),
    outputTokens: inAll(each.outputTokens),
  };
}
