import type { JSX } from 'preact';
import { formatDuration } from '../../core/format.ts';
import type { TrackSegment } from './phases.ts';

const LOOK_NAMES: Record<TrackSegment['look'], string> = {
  waiting: 'waiting',
  generating: 'generating',
  silence: 'silence',
  client: 'slow client',
};

/** Phases on a track that is `scaleMs` long. */
export function Track({ phases, scaleMs }: { phases: TrackSegment[]; scaleMs: number }): JSX.Element {
  const label = phases
    .map(({ look, fromMs, toMs }) => `${LOOK_NAMES[look]} ${formatDuration(toMs - fromMs)}`)
    .join(', ');
  return (
    <span class="track" role="img" aria-label={label} title={label}>
      {phases.map((each, index) => (
        <i key={index} class={each.look} style={placeOf(each, scaleMs)} />
      ))}
    </span>
  );
}

export function placeOf({ fromMs, toMs }: TrackSegment, scaleMs: number): JSX.CSSProperties {
  return { left: share(fromMs, scaleMs), width: share(toMs - fromMs, scaleMs) };
}

export function BarKey(): JSX.Element {
  return (
    <ul class="key">
      {Object.entries(LOOK_NAMES).map(([look, name]) => (
        <li key={look}>
          <i class={look} />
          {name}
        </li>
      ))}
    </ul>
  );
}

export function share(part: number, whole: number): string {
  return `${whole > 0 ? Math.min(100, Math.max(0, (100 * part) / whole)) : 0}%`;
}
