import type { JSX } from 'preact';
import { formatDuration } from '../../core/format.ts';
import { pausesOf } from './phases.ts';
import { placeOf, share } from './track.tsx';
import { type AnyRecord, elapsedMs, formatTokens } from './words.ts';

type TokenPoint = readonly [atMs: number, tokens: number];

/** A record's `timeline`, with the long pauses shaded and a mark where each stall was flagged. */
export function TokenChart({ record }: { record: AnyRecord }): JSX.Element {
  const { firstTokenMs, timeline = [], stalls } = record;
  const endMs = elapsedMs(record);
  const most = Math.max(0, ...timeline.map(([, tokens]) => tokens));
  const isCounted =
    record.outcome !== null && record.tokenSource === 'reported' && most === record.outputTokens;
  const line = withPauses([[0, 0], [firstTokenMs ?? endMs, 0], ...timeline, [endMs, most]], record);
  const total = `${formatTokens(most, !isCounted)} in ${formatDuration(endMs)}`;
  return (
    <figure class="tokens">
      <figcaption>
        Tokens over time <span class="note">{total}</span>
      </figcaption>
      <div role="img" aria-label={total}>
        {pausesOf(record).map((pause, index) => (
          <span
            key={index}
            class={pause.look === 'client' ? 'pause busy' : 'pause warn'}
            style={placeOf(pause, endMs)}
          >
            {pause.toMs - pause.fromMs > endMs / 5 && (
              <b>
                {pause.look === 'client' ? 'slow client' : 'silent'} for{' '}
                {formatDuration(pause.toMs - pause.fromMs)}
              </b>
            )}
          </span>
        ))}
        <svg viewBox={`0 ${-most} ${endMs} ${most || 1}`} preserveAspectRatio="none" aria-hidden="true">
          <polyline points={line.map(([atMs, tokens]) => `${atMs},${-tokens}`).join(' ')} />
        </svg>
        {stalls.map(({ kind, atMs }) => (
          <span key={kind} class="flag" style={{ left: share(atMs, endMs) }} />
        ))}
      </div>
    </figure>
  );
}

/** Through a silence the count stands still and then jumps. A straight line would show a trickle. */
function withPauses(points: readonly TokenPoint[], { maxGapAtMs, maxGapMs }: AnyRecord): TokenPoint[] {
  return points.flatMap((point, index) => {
    const [fromMs, before] = points[index - 1] ?? point;
    const isGap =
      Math.abs(fromMs - (maxGapAtMs ?? -Infinity)) <= 1 && Math.abs(point[0] - fromMs - (maxGapMs ?? 0)) <= 2;
    return isGap ? [[point[0], before] as const, point] : [point];
  });
}
