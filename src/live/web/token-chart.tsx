import type { JSX } from 'preact';
import { formatDuration } from '../../core/format.ts';
import { lastTokenOf, pausesOf } from './phases.ts';
import { share } from './track.tsx';
import { type AnyRecord, elapsedMs, formatTokens } from './words.ts';

type TokenPoint = readonly [atMs: number, tokens: number];

/** Tokens over time, with the long pauses shaded and a mark where each stall was flagged. */
export function TokenChart({ record }: { record: AnyRecord }): JSX.Element | null {
  const { firstTokenMs, timeline = [], stalls } = record;
  if (firstTokenMs === null && stalls.length === 0) return null;
  const endMs = elapsedMs(record);
  const isRecorded = timeline.length > 0;
  const points = isRecorded ? timeline : outline(record);
  const most = Math.max(0, ...points.map(([, tokens]) => tokens));
  const counted =
    record.outcome !== null && record.tokenSource === 'reported' && most === record.outputTokens;
  const place = ([atMs, tokens]: TokenPoint): string =>
    `${(100 * atMs) / (endMs || 1)},${100 - (100 * tokens) / (most || 1)}`;
  const fromStart: TokenPoint[] = [[0, 0], [firstTokenMs ?? endMs, 0], ...points, [endMs, most]];
  const line = withPauses(fromStart, record).map(place).join(' ');
  const pauses = pausesOf(record);
  const total = `${formatTokens(most, !counted)} ${most === 1 ? 'token' : 'tokens'}`;
  return (
    <figure class="tokens">
      <figcaption>
        Tokens over time
        {firstTokenMs === null && <span class="note"> None came.</span>}
        {firstTokenMs !== null && !isRecorded && <span class="note"> Recorded: the first and the last.</span>}
      </figcaption>
      <div class="plot" role="img" aria-label={`${total} in ${formatDuration(endMs)}`}>
        {pauses.map(({ name, look, fromMs, toMs }) => (
          <span
            key={name}
            class={`pause of-${look}`}
            style={{ left: share(fromMs, endMs), width: share(toMs - fromMs, endMs) }}
          >
            {toMs - fromMs > endMs / 5 && (
              <b>
                {look === 'client' ? 'not read' : 'silent'} for {formatDuration(toMs - fromMs)}
              </b>
            )}
          </span>
        ))}
        <svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">
          <polyline points={line} class={isRecorded || firstTokenMs === null ? '' : 'outline'} />
        </svg>
        {stalls.map(({ kind, atMs }) => (
          <span key={kind} class="flag" style={{ left: share(atMs, endMs) }} />
        ))}
        {most > 0 && <span class="most">{total}</span>}
      </div>
      <div class="axis" aria-hidden="true">
        <span>0</span>
        <span>{formatDuration(endMs / 2)}</span>
        <span>{formatDuration(endMs)}</span>
      </div>
    </figure>
  );
}

/** All that a record without a timeline tells: when the tokens began, and how many had come by the last. */
function outline(record: AnyRecord): TokenPoint[] {
  const lastTokenMs = lastTokenOf(record);
  const tokens = record.outcome === null ? record.tokensSoFar : record.outputTokens;
  return lastTokenMs === null ? [] : [[lastTokenMs, tokens ?? 0]];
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
