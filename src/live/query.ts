// From a list's query string to its filter.
import type { Context } from 'hono';
import { UserError } from '../core/errors.ts';
import { OUTCOMES } from '../core/record.ts';
import type { LogFilter } from '../log/filter.ts';
import { spellingsOf } from '../log/id-match.ts';

export function readFilter(context: Context): LogFilter {
  const [model, app, id] = ['model', 'app', 'id'].map((name) => context.req.query(name) || undefined);
  const outcome = readChoice(context, 'outcome', ['stalled', 'failed', ...OUTCOMES] as const);
  return {
    model,
    app,
    exactNames: true,
    ...(outcome === 'stalled' ? { stalled: true } : outcome && { outcomes: [outcome] }),
    ...(id && { id: { spellings: spellingsOf(id), isPrefix: true } }),
  };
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
