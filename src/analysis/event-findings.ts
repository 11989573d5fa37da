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
import { isServerFactor } from './factors.ts';
import type { Finding } from './finding.ts';
import { type Health, PAUSED, TROUBLED, TroubleCount } from './health.ts';
import { type Incident, isInside } from './incidents.ts';
import type { Ledger } from './ledger.ts';
import type { LedgerRow } from './row.ts';
import { serverSentence } from './server-findings.ts';

/** Traffic surged if it came this many times as fast as just before. */
const SURGE_RATIO = 2;
const MIN_RETRIES = 3;
const MIN_RETRY_SHARE = 0.005;

export interface IncidentStory {
  incident: Incident;
  finding: Finding;
  surged: boolean;
  troubled: LedgerRow[];
}

export function tellIncident(ledger: Ledger, { states, times }: Health, incident: Incident): IncidentStory {
  const { scope, first, last } = incident;
  const [inside, atOtherTimes, elsewhere] = [new TroubleCount(), new TroubleCount(), new TroubleCount()];
  for (let place = 0; place < states.length; place++) {
    const level = scope?.factor.levels[place];
    const meanwhile = place >= first && place <= last;
    if (level === scope?.level) (meanwhile ? inside : atOtherTimes).add(states[place]);
    else if (meanwhile && level) elsewhere.add(states[place]);
  }
  const troubled: LedgerRow[] = [];
  const models = new Set<string | null>();
  ledger.forEach((row, place) => {
    if (row.names.stage === null && scope?.factor.levels[place] === scope?.level) models.add(row.names.model);
    if (states[place] === TROUBLED && isInside(incident, place)) troubled.push(row);
  });
  const [fromAt = 0, toAt = 0] = [times[first], times[last]];
  const before = times.filter((at) => at < fromAt && at >= 2 * fromAt - toAt).length;
  const surge = (last - first + 1) / before;
  // A surge would have reached a replica's peers too.
  const hasPeers = scope !== null && isServerFactor(scope.factor);
  const surged = !hasPeers && before >= 10 && 2 * fromAt - toAt >= (times[0] ?? 0) && surge >= SURGE_RATIO;
  const name = scope && String(scope.factor.values[scope.level]);
  const longestMs = troubled.reduce((longest, row) => Math.max(longest, row.totalMs ?? 0), 0);
  const retried = troubled.filter((row) => row.retry).length;
  const [model, ofModel] = commonest(troubled.map(({ names }) => names.model));
  const sentences = [
    `An incident ${scope ? `on ${scope.factor.noun} ${name} ` : ''}${formatRange(fromAt, toAt)} (${formatDuration(toAt - fromAt)}): ` +
      `of ${counted(inside.requests, 'request')}, ${troubleText(troubled)}.`,
    `That is ${formatShare(inside.share)} going badly, against ${listed([
      atOtherTimes.requests > 0 && `${formatShare(atOtherTimes.share)} at other times`,
      elsewhere.requests > 0 && `${formatShare(elsewhere.share)} elsewhere meanwhile`,
    ])}.`,
    models.size > 1 && model !== null && ofModel === troubled.length && `All were calls to ${model}.`,
    serverSentence(troubled),
    `The longest took ${formatDuration(longestMs)}.`,
    retried > 0 && `${formatCount(retried)} of them ${retried === 1 ? 'was a retry' : 'were retries'}.`,
    surged && `Requests came ${surge.toFixed(1)} times as fast as just before.`,
  ];
  const finding: Finding = {
    kind: 'incident',
    text: sentences.filter(Boolean).join(' '),
    from: new Date(fromAt).toISOString(),
    to: new Date(toAt).toISOString(),
    requests: troubled.length,
    ...(scope && name !== null && { factor: scope.factor.name, name }),
  };
  return { incident, finding, surged, troubled };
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
