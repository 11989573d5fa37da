// A request that passed no limit can still be slow for its model.
import { percentile, sortedSample } from '../analysis/statistics.ts';
import { MIN_VERDICT_SAMPLES } from '../analysis/verdicts.ts';
import { formatCount, formatDuration, listed } from '../core/format.ts';
import type { OpenRecord, RequestRecord } from '../core/record.ts';
import { isTimed } from '../core/samples.ts';

/** Healthy calls often differ by less. */
const UNUSUAL_RATIO = 2;

type CallFigure = (record: RequestRecord) => number | null;

const FIGURES: [of: CallFigure, say: (own: number, usual: number) => string][] = [
  [(call) => call.firstTokenMs, timed('its first token took')],
  [(call) => (call.tokensPerSecond ? 1000 / call.tokensPerSecond : null), timed('an average token took')],
  [(call) => (call.firstTokenMs === null ? call.totalMs : null), timed('its reply took')],
  [(call) => call.inputTokens, sized('its prompt had')],
  [(call) => call.outputTokens, sized('its reply had')],
];

/** How a good call is far above the median of its model's other good calls in `latest`, or null. */
export function unusualAbout(
  record: RequestRecord | OpenRecord,
  latest: readonly RequestRecord[],
): string | null {
  if (record.outcome !== 'ok' || !isTimed(record) || record.stalls.length > 0) return null;
  const { id, model, api, stream } = record;
  const peers = latest
    .filter((peer) => peer.model === model && peer.api === api && peer.stream === stream)
    .filter((peer) => peer.outcome === 'ok' && isTimed(peer) && peer.id !== id);
  const parts = FIGURES.flatMap(([of, say]) => {
    const sample = sortedSample(peers.map(of));
    const [own, usual] = [of(record), percentile(sample, 0.5)];
    const isKnown = own !== null && usual && sample.length >= MIN_VERDICT_SAMPLES;
    return isKnown && own >= UNUSUAL_RATIO * usual ? [say(own, usual)] : [];
  });
  if (parts.length === 0) return null;
  return `Against the median of this model's latest ${formatCount(peers.length)} good calls, ${listed(parts)}.`;
}

function timed(lead: string): (own: number, usual: number) => string {
  return (own, usual) => `${lead} ${formatDuration(own)} (usually ${formatDuration(usual)})`;
}

function sized(lead: string): (own: number, usual: number) => string {
  return (own, usual) => `${lead} ${formatCount(own)} tokens (usually ${formatCount(usual)})`;
}
