// Findings about things that happened: incidents, the proxy's own pauses, and retries.
import {
  counted,
  formatCount,
  formatDuration,
  formatInstant,
  formatRange,
  formatShare,
  listed,
} from '../core/format.ts';
import { shareSampleOf } from '../core/samples.ts';
import type { Finding } from './finding.ts';
import { type Health, isBroken, isJudged, PAUSED, TIMINGS, TROUBLED, TroubleCount } from './health.ts';
import { type Incident, isInside } from './incidents.ts';
import type { Ledger } from './ledger.ts';
import type { LedgerRow } from './row.ts';
import { serverSentence } from './server-findings.ts';
import { percentile, sortedSample } from './statistics.ts';

/** Traffic surged if it came this many times as fast as just before. */
const SURGE_RATIO = 2;
const MIN_SLOWDOWN = 1.5;
const MIN_RETRIES = 3;
const MIN_RETRY_SHARE = 0.005;

export function tellIncident(
  ledger: Ledger,
  health: Health,
  incident: Incident,
): { finding: Finding; troubled: LedgerRow[] } {
  const { scope, first, last, states } = incident;
  const troubled: LedgerRow[] = [];
  let requests = 0;
  ledger.forEach((row, place) => {
    if (!isInside(incident, place) || !isJudged(states[place])) return;
    requests++;
    if (states[place] === TROUBLED) troubled.push(row);
  });
  const [fromAt = 0, toAt = 0] = [health.times[first], health.times[last]];
  const name = scope && String(scope.factor.values[scope.level]);
  const [model, ofModel] = commonest(troubled.map(({ names }) => names.model));
  const usual = usualShare(health, incident);
  const sentences = [
    `An incident ${scope ? `on ${scope.factor.noun} ${name} ` : ''}${formatRange(fromAt, toAt)} (${formatDuration(toAt - fromAt)}): ` +
      `of ${counted(requests, 'request')}, ${troubleText(troubled)}.`,
    usual !== null &&
      `That is ${formatShare(troubled.length / requests)}, against ${formatShare(usual)} of such calls at other times.`,
    model !== null && model !== name && ofModel === troubled.length && `All were calls to ${model}.`,
    slowdownSentence(troubled, health),
    serverSentence(troubled),
    // A surge would have reached a replica's peers too.
    scope?.factor.name !== 'replica' && surgeSentence(health.times, incident),
  ];
  const finding: Finding = {
    kind: 'incident',
    text: sentences.filter(Boolean).join(' '),
    from: new Date(fromAt).toISOString(),
    to: new Date(toAt).toISOString(),
    requests: troubled.length,
    ...(scope && name !== null && { factor: scope.factor.name, name }),
  };
  return { finding, troubled };
}

/** How the incident's own mix of routes fares at other times. Other traffic may always fare worse. */
function usualShare({ routes }: Health, incident: Incident): number | null {
  const outside: TroubleCount[] = [];
  const inside: number[] = [];
  incident.states.forEach((state, place) => {
    const route = routes[place] ?? 0;
    outside[route] ??= new TroubleCount();
    if (!isInside(incident, place)) outside[route].add(state);
    else if (isJudged(state)) inside.push(route);
  });
  const shares = inside.flatMap((route) => {
    const { troubled = 0, requests = 0 } = outside[route] ?? {};
    return requests > 0 ? troubled / requests : [];
  });
  return shares.length > 0 ? shares.reduce((sum, share) => sum + share) / shares.length : null;
}

/** Which wait grew, and by how much, if most of the trouble was slowness. */
function slowdownSentence(troubled: readonly LedgerRow[], { normsOf }: Health): string | null {
  const slow = troubled.filter((row) => !isBroken(row));
  if (slow.length < troubled.length / 2) return null;
  const median = (read: (row: LedgerRow) => number | null): number =>
    percentile(sortedSample(slow.map(read)), 0.5) ?? 0;
  const changes = TIMINGS.flatMap(({ words, quantity, read }) => {
    const [ms, usualMs] = [median(read), median(({ names }) => normsOf(names)[quantity]?.median ?? null)];
    const grew = usualMs > 0 && ms >= MIN_SLOWDOWN * usualMs;
    return grew ? `${words} went from ${formatDuration(usualMs)} to ${formatDuration(ms)}` : [];
  });
  return changes.length > 0 ? `Their median ${listed(changes)}.` : null;
}

function surgeSentence(times: Float64Array, { first, last }: Incident): string | null {
  const [fromAt = 0, toAt = 0] = [times[first], times[last]];
  const beforeAt = fromAt - (toAt - fromAt);
  const before = times.filter((at) => at >= beforeAt && at < fromAt).length;
  const surge = (last - first + 1) / before;
  const surged = before >= 10 && beforeAt >= (times[0] ?? 0) && surge >= SURGE_RATIO;
  return surged ? `Requests came ${surge.toFixed(1)} times as fast as just before.` : null;
}

/** Each request is counted once: as stalled, else as failed, else as slow. */
function troubleText(rows: readonly LedgerRow[]): string {
  const stalled = rows.filter(({ stalls }) => stalls.length > 0).length;
  const failed = rows.filter((row) => row.stalls.length === 0 && shareSampleOf(row, 'failed'));
  const slow = rows.length - stalled - failed.length;
  const [how] = commonest(
    failed.map(({ names: { outcome, status } }) => ((status ?? 0) >= 400 ? `${outcome} ${status}` : outcome)),
  );
  return listed([
    stalled > 0 && `${formatCount(stalled)} stalled`,
    failed.length > 0 && `${formatCount(failed.length)} failed (most often ${how})`,
    slow > 0 && `${formatCount(slow)} ${slow === 1 ? 'was' : 'were'} unusually slow`,
  ]);
}

export function proxyPauses(ledger: Ledger, { states }: Health): Finding[] {
  const paused: LedgerRow[] = [];
  ledger.forEach((row, place) => {
    if (states[place] === PAUSED) paused.push(row);
  });
  if (paused.length === 0) return [];
  const worst = paused.reduce((a, b) => ((b.loopLagMs ?? 0) > (a.loopLagMs ?? 0) ? b : a));
  const when = worst.at === null ? '' : `, in a request that began at ${formatInstant(worst.at)} UTC`;
  const longest = worst.loopLagMs ? ` The longest pause was ${formatDuration(worst.loopLagMs)}${when}.` : '';
  const text =
    `The proxy's own pauses hold most of the delay of ${counted(paused.length, 'slow request')}.${longest} ` +
    'No model or provider is to blame for these: look at the CPU and memory that tailspan has.';
  return [{ kind: 'proxyPause', text, requests: paused.length }];
}

export function retries(ledger: Ledger): Finding[] {
  const senders: (string | null)[] = [];
  let requests = 0;
  ledger.forEach((row) => {
    if (row.names.stage === null) requests++;
    if (row.retry) senders.push(row.names.app);
  });
  if (senders.length < Math.max(MIN_RETRIES, MIN_RETRY_SHARE * requests)) return [];
  const [app, count] = commonest(senders);
  const text =
    `${counted(senders.length, 'request')} (${formatShare(senders.length / requests)}) were retries by an SDK` +
    `${app === null ? '' : `, ${formatCount(count)} of them from app ${app}`}. ` +
    'Each try is timed alone, so those users waited longer than any figure here.';
  return [{ kind: 'retries', text, requests: senders.length }];
}

function commonest(values: readonly (string | null)[]): [value: string | null, count: number] {
  const counts = new Map<string | null, number>();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return [...counts].sort(([, a], [, b]) => b - a)[0] ?? [null, 0];
}
