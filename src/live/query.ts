// From a list's query string to its filter.
import type { Context } from 'hono';
import { REQUEST_MEASURES } from '../analysis/groups.ts';
import { UserError } from '../core/errors.ts';
import type { RequestMeasure } from '../core/samples.ts';
import type { LogFilter, TimeRange } from '../log/filter.ts';
import { spellingsOf } from '../log/id-match.ts';
import { readIsoTime } from '../log/iso-time.ts';
import { OUTCOME_CHOICES } from './views.ts';

export function readFilter(context: Context): LogFilter {
  const [model, app, id] = ['model', 'app', 'id'].map((name) => context.req.query(name) || undefined);
  const outcome = readChoice(context, 'outcome', OUTCOME_CHOICES);
  return {
    model,
    app,
    exactNames: true,
    ...(outcome === 'stalled' || outcome === 'rescued'
      ? { [outcome]: true }
      : outcome && { outcomes: [outcome] }),
    ...(id && { id: { spellings: spellingsOf(id), isPrefix: true } }),
  };
}

export function readTimes(context: Context): TimeRange {
  const [sinceEpochMs, untilEpochMs] = ['since', 'until'].map((name) => {
    const text = context.req.query(name);
    // The plus of a zone that was typed into a URL arrives as a space.
    const epochMs = text ? readIsoTime(text.replace(/(?<=:\d\d(?:\.\d+)?) (?=\d)/, '+')) : undefined;
    if (epochMs === null) throw new UserError(`${name} must be a time such as 2026-07-27T14:30:00Z`);
    return epochMs;
  });
  if ((sinceEpochMs ?? -Infinity) >= (untilEpochMs ?? Infinity))
    throw new UserError('since must be earlier than until');
  return { sinceEpochMs, untilEpochMs };
}

export function readMeasure(context: Context): RequestMeasure {
  return readChoice(context, 'measure', REQUEST_MEASURES) ?? 'total';
}

export function readLimit(context: Context, usual: number): number {
  const limit = context.req.query('limit');
  if (limit && !/^\d+$/.test(limit)) throw new UserError('limit must be a whole number, 0 or more');
  return limit ? Number(limit) : usual;
}

export function readChoice<Choice extends string>(
  context: Context,
  name: string,
  choices: readonly Choice[],
): Choice | null {
  const text = context.req.query(name);
  const choice = choices.find((candidate) => candidate === text) ?? null;
  if (text && choice === null) throw new UserError(`${name} must be one of ${choices.join(', ')}`);
  return choice;
}
