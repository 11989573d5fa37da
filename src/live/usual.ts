// A request that passed no limit can still be slow for its model.
import { HOUR_MS } from '../analysis/group-keys.ts';
import { percentile, sortedSample } from '../analysis/statistics.ts';
import { MIN_VERDICT_SAMPLES } from '../analysis/verdicts.ts';
import { formatCount, formatDuration, listed } from '../core/format.ts';
import type { OpenRecord, RequestRecord } from '../core/record.ts';
import { isTimed } from '../core/samples.ts';
import type { LoggedLine, LoggedRequest } from '../log/logged-line.ts';
import { latestLines } from '../log/search.ts';
import type { LogSource } from '../log/source.ts';

/** Healthy calls often differ by less. */
const UNUSUAL_RATIO = 2;
/** The furthest that the log reaches is used, since a slowdown may have gone on for hours. */
const HOURS_BACK = [24, 12, 6, 3, 1, 0.25];
const MAX_PEERS = 200;

type CallFigure = (record: LoggedRequest) => number | null;

const FIGURES: [of: CallFigure, say: (own: number, usual: number) => string][] = [
  [(call) => call.firstTokenMs, timed('its first token took')],
  [(call) => (call.tokensPerSecond ? 1000 / call.tokensPerSecond : null), timed('an average token took')],
  [(call) => (call.firstTokenMs === null ? call.totalMs : null), timed('its reply took')],
  [(call) => call.inputTokens, sized('its prompt had')],
  [(call) => call.outputTokens, sized('its reply had')],
];

/** A call that stalled or failed has its own sentence. */
export function isComparable(record: RequestRecord | OpenRecord): record is RequestRecord {
  return record.outcome === 'ok' && isTimed(record) && record.stalls.length === 0;
}

/** What `unusualAbout` says against an hour of earlier calls. Empty if the log has no such hour. */
export async function unusualInLog(source: LogSource, record: RequestRecord): Promise<(string | null)[]> {
  for (const hours of HOURS_BACK) {
    const untilEpochMs = Date.parse(record.at) - hours * HOUR_MS;
    const written = { sinceEpochMs: untilEpochMs - HOUR_MS, untilEpochMs };
    const filter = { model: record.model ?? undefined, exactNames: true, outcomes: ['ok'] as const, written };
    const peers = peersOf(record, await latestLines(source, filter, MAX_PEERS));
    if (peers.length >= MIN_VERDICT_SAMPLES)
      return [unusualAbout(record, peers, `${formatDuration(hours * HOUR_MS)} earlier`)];
  }
  return [];
}

/** How a good call is far above the median of its model's other good calls among `lines`, or null. */
export function unusualAbout(
  record: RequestRecord,
  lines: readonly LoggedLine[],
  when = 'lately',
): string | null {
  const peers = peersOf(record, lines);
  const parts = FIGURES.flatMap(([of, say]) => {
    const sample = sortedSample(peers.map(of));
    const [own, usual] = [of(record), percentile(sample, 0.5)];
    const isKnown = own !== null && usual && sample.length >= MIN_VERDICT_SAMPLES;
    return isKnown && own >= UNUSUAL_RATIO * usual ? [say(own, usual)] : [];
  });
  if (parts.length === 0) return null;
  return `Against the median of ${formatCount(peers.length)} good calls to this model ${when}, ${listed(parts)}.`;
}

function peersOf({ id, model, api, stream }: RequestRecord, lines: readonly LoggedLine[]): LoggedRequest[] {
  return lines
    .filter((line) => line.type === 'request')
    .filter((peer) => peer.model === model && peer.api === api && peer.stream === stream)
    .filter((peer) => peer.outcome === 'ok' && isTimed(peer) && peer.id !== id);
}

function timed(lead: string): (own: number, usual: number) => string {
  return (own, usual) => `${lead} ${formatDuration(own)} (usually ${formatDuration(usual)})`;
}

function sized(lead: string): (own: number, usual: number) => string {
  return (own, usual) => `${lead} ${formatCount(own)} tokens (usually ${formatCount(usual)})`;
}
