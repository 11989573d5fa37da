// The finding for a prompt cache that stopped working. Misses are set against hits, and never against the
// slowest few, so that it holds however many of the calls miss.
import { counted, formatCount, formatDuration, formatRange, formatShare } from '../core/format.ts';
import { PROMPT_PARTS, type PromptPart } from '../core/record.ts';
import type { Finding } from './finding.ts';
import { CachedShare } from './groups.ts';
import { kindName, numbering } from './health.ts';
import type { Ledger } from './ledger.ts';
import type { LedgerRow } from './row.ts';
import { fisherTail, rankTail } from './significance.ts';
import { percentile, sortedSample } from './statistics.ts';

const MIN_CALLS = 5;
const MIN_SLOWDOWN = 1.5;
const MIN_DELAY_MS = 100;
/** With nothing to compare them with, changes are told once this share of the calls has one. */
const COMMON_SHARE = 0.4;

/** Healthy agents shorten their history or switch models now and then, so it takes more of those. */
const CHANGES: Record<PromptPart, { words: string; minShare: number }> = {
  model: { words: 'the model', minShare: 0.1 },
  tools: { words: 'the tool definitions', minShare: 0.01 },
  system: { words: 'the system prompt', minShare: 0.01 },
  messages: { words: 'earlier messages', minShare: 0.1 },
};

export interface BrokenCache {
  finding: Finding;
  /** The calls that it accounts for. */
  calls: LedgerRow[];
}

/** One for each model and app at most. */
export function brokenCaches(ledger: Ledger, alpha: number): BrokenCache[] {
  const kindOf = numbering(({ model, app, stream }) => [model, app, stream]);
  const kinds = new Map<number, LedgerRow[]>();
  ledger.forEach((row) => {
    if (row.outcome !== 'ok' || row.inputTokens === null || row.resumed || row.cacheResult === 'unused')
      return;
    const kind = kindOf(row.names);
    if (!kinds.get(kind)?.push(row)) kinds.set(kind, [row]);
  });
  return [...kinds.values()].flatMap((rows) => brokenCache(rows, alpha / kinds.size / 2) ?? []);
}

function brokenCache(rows: readonly LedgerRow[], alpha: number): BrokenCache | null {
  const spell = spellOfMisses(rows, alpha);
  const misses = spell.filter(isMiss);
  const change = commonestChange(rows);
  // Calls that continue none show no change, though they miss for the same reason.
  const part = change && change.calls.length >= misses.length / 4 ? change.part : null;
  const calls = change && part ? change.calls : misses;
  const [first, last] = [calls[0], calls.at(-1)];
  if (!first || !last) return null;

  const measured = calls.filter(isMiss).length >= calls.length / 2;
  const others = rows.filter((row) => (measured ? row.cacheResult === 'hit' : !row.names.promptChange));
  const [waits, usualWaits] = [waitsOf(calls), waitsOf(others)];
  const [waitMs, usualMs] = [percentile(waits, 0.5) ?? 0, percentile(usualWaits, 0.5) ?? 0];
  const compared = others.length >= MIN_CALLS;
  // A miss that the usage shows is a fact. Without usage the delay is all the evidence, so it must be beyond chance.
  const slower =
    compared &&
    waitMs >= Math.max(MIN_SLOWDOWN * usualMs, usualMs + MIN_DELAY_MS) &&
    (measured || rankTail(waits, usualWaits) < alpha);
  if (!slower && ((measured && compared) || calls.length < COMMON_SHARE * rows.length)) return null;

  const { stream } = first.names;
  const when = first.at === null || last.at === null ? null : ([first.at, last.at] as const);
  const changed = part && `changed ${CHANGES[part].words} since their task's last call`;
  const did = measured ? `${changed ? `${changed}, and ` : ''}missed the cache` : changed;
  const inSpell = new Set(spell);
  const sentences = [
    `The prompt cache ${measured ? 'broke' : 'may have broken'} for ${kindName(first.names)}` +
      `${when ? ` ${formatRange(...when)}` : ''}: ` +
      `${formatCount(calls.length)} of ${counted(rows.length, 'long prompt')} ${did}.`,
    `Their median ${stream ? 'first token' : 'total'} was ${formatDuration(waitMs)}` +
      `${slower ? `, against ${formatDuration(usualMs)} for ${measured ? 'those that hit it' : 'the rest'}` : ''}.`,
    spell.length > 0 &&
      `The cached share fell from ${shareOf(rows.filter((row) => !inSpell.has(row)))} to ${shareOf(spell)}.`,
    spell.length === 0 && measured && `The cached share is ${shareOf(rows)}.`,
  ];
  const finding: Finding = {
    kind: 'promptCache',
    text: sentences.filter(Boolean).join(' '),
    requests: calls.length,
    ...(part && { factor: 'promptChange', name: part }),
    ...(when && { from: new Date(when[0]).toISOString(), to: new Date(when[1]).toISOString() }),
  };
  return { finding, calls: [...calls, ...misses] };
}

/** A change that still hit the cache cost nothing. */
function commonestChange(rows: readonly LedgerRow[]): { part: PromptPart; calls: LedgerRow[] } | undefined {
  const changed = rows.filter((row) => row.names.promptChange && row.cacheResult !== 'hit');
  return PROMPT_PARTS.map((part) => ({
    part,
    calls: changed.filter(({ names }) => names.promptChange === part),
  }))
    .filter(({ part, calls }) => calls.length >= Math.max(MIN_CALLS, CHANGES[part].minShare * rows.length))
    .sort((a, b) => b.calls.length - a.calls.length)[0];
}

/** The run of calls with the most misses beyond their overall rate (Kadane's algorithm), if that is no chance. */
function spellOfMisses(rows: readonly LedgerRow[], alpha: number): LedgerRow[] {
  const misses = rows.filter(isMiss).length;
  let best = { start: 0, end: 0, excess: 0 };
  let [start, excess] = [0, 0];
  for (const [index, row] of rows.entries()) {
    excess += Number(isMiss(row)) - misses / rows.length;
    if (excess <= 0) [start, excess] = [index + 1, 0];
    else if (excess > best.excess) best = { start, end: index + 1, excess };
  }
  // A cache that starts cold has not broken.
  if (!rows.slice(0, best.start).some(({ cacheResult }) => cacheResult === 'hit')) return [];
  const spell = rows.slice(best.start, best.end);
  const inside = spell.filter(isMiss).length;
  const [outside, rest] = [misses - inside, rows.length - spell.length];
  const large = inside / spell.length - outside / rest >= 0.2;
  // Any run could have been chosen.
  return large && fisherTail(inside, spell.length, outside, rest) < (2 * alpha) / rows.length ** 2
    ? spell
    : [];
}

function isMiss({ cacheResult }: LedgerRow): boolean {
  return cacheResult === 'miss';
}

function waitsOf(rows: readonly LedgerRow[]): Float64Array {
  return sortedSample(rows.map((row) => row.firstTokenMs ?? row.totalMs));
}

function shareOf(rows: readonly LedgerRow[]): string {
  const share = new CachedShare();
  for (const row of rows) share.add(row);
  return formatShare(share.value);
}
