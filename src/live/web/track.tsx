import type { JSX } from 'preact';
import { formatDuration } from '../../core/format.ts';
import { phase, phasesOf, type TrackSegment, VISIBLE_PAUSE_MS } from './phases.ts';
import { type AnyRecord, elapsedMs } from './words.ts';

const LOOK_NAMES: Record<TrackSegment['look'], string> = {
  waiting: 'waiting',
  generating: 'generating',
  silence: 'silence',
  client: 'slow client',
};

/** Phases on a track that is `scaleMs` long. */
export function Track({
  phases,
  scaleMs,
}: {
  phases: readonly TrackSegment[];
  scaleMs: number;
}): JSX.Element {
  const label = phases
    .map(({ look, fromMs, toMs }) => `${LOOK_NAMES[look]} ${formatDuration(toMs - fromMs)}`)
    .join(', ');
  return (
    <span class="track" role="img" aria-label={label} title={label}>
      {phases.map(({ name, look, fromMs, toMs }) => (
        <i
          key={name}
          class={look}
          style={{ left: share(fromMs, scaleMs), width: share(toMs - fromMs, scaleMs) }}
        />
      ))}
    </span>
  );
}

/** A whole request on one line: waiting, generating, and the pauses that are long enough to see. */
export function Bar({ record, scaleMs }: { record: AnyRecord; scaleMs: number }): JSX.Element {
  const afterWaiting = phasesOf(record).filter(
    ({ look, fromMs, toMs }) =>
      look === 'generating' || (look !== 'waiting' && toMs - fromMs >= VISIBLE_PAUSE_MS),
  );
  const waiting = phase('Waiting', 'waiting', 0, record.firstTokenMs ?? elapsedMs(record));
  return <Track phases={[...waiting, ...afterWaiting]} scaleMs={scaleMs} />;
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
