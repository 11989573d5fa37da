import type { ComponentChildren, JSX } from 'preact';
import { formatDuration } from '../../core/format.ts';
import { FALLBACK, type OpenRecord } from '../../core/record.ts';
import { isTimed } from '../../core/samples.ts';
import { heldUntilMs } from '../../explain/explained.ts';
import { isBlocked } from './phases.ts';
import { type AnyRecord, formatName, stallNames } from './words.ts';

export type Tone = 'good' | 'bad' | 'warn' | 'busy' | 'quiet';

/** Each tone has its own shape, so that colour is never the only sign. */
const SHAPES: Record<Tone, string> = {
  good: 'M2 6.5 5 9.5l5-6.5',
  bad: 'M6 1.5 11 10.5H1z',
  warn: 'm2.5 2.5 7 7m0-7-7 7',
  busy: 'm2 2.5 3.5 3.5L2 9.5m4.5-7L10 6 6.5 9.5',
  quiet: 'M6 2a4 4 0 1 0 0 8 4 4 0 0 0 0-8',
};

const WAIT_NAMES = {
  provider: 'waiting',
  queue: 'in our queue',
  connect: 'connecting',
  client: 'waiting for the client',
};

export function Badge({ tone, children }: { tone: Tone; children: ComponentChildren }): JSX.Element {
  return (
    <span class={`badge ${tone}`}>
      <svg viewBox="0 0 12 12" aria-hidden="true">
        <path d={SHAPES[tone]} />
      </svg>
      {children}
    </span>
  );
}

/** What an open request is doing, or how a finished one ended. */
export function Status({ record }: { record: AnyRecord }): JSX.Element {
  const { outcome, stalls, attempts = [], transport, replica } = record;
  const isTroubled = stalls.length > 0 || (outcome ?? 'ok') !== 'ok';
  const heldMs = heldUntilMs(record);
  return (
    <span class="badges">
      {outcome === null ? (
        <Activity record={record} />
      ) : (
        <Badge tone={outcome === 'ok' ? 'good' : 'warn'}>{outcome}</Badge>
      )}
      {outcome !== null && stalls.length > 0 && <Badge tone="bad">stalled: {stallNames(record)}</Badge>}
      {attempts.length > 1 && <span class="mark">{attempts.length} attempts</span>}
      {heldMs !== null && <span class="mark">held to {formatDuration(heldMs)}</span>}
      {(isTroubled || replica === FALLBACK) && replica && <span class="mark">on {formatName(replica)}</span>}
      {transport === 'websocket' && (
        <span class="mark">{record.api === 'other' ? 'WebSocket' : 'WebSocket turn'}</span>
      )}
      {outcome !== null && !isTimed(record) && <span class="mark">not timed</span>}
    </span>
  );
}

function Activity({ record }: { record: OpenRecord }): JSX.Element {
  const { stalls, stalledNow } = record;
  if (stalledNow.length > 0) {
    const holding = stalledNow.map(
      (kind) => stalls.find((stall) => stall.kind === kind) ?? { kind, atMs: 0, limitMs: null, cause: null },
    );
    return <Badge tone="bad">stalled: {stallNames(record, holding)}</Badge>;
  }
  if (!isTimed(record)) return <Badge tone="quiet">not timed</Badge>;
  if (isBlocked(record)) return <Badge tone="quiet">client not reading</Badge>;
  if (record.firstTokenMs === null)
    return <Badge tone="quiet">{WAIT_NAMES[record.waitingOn ?? 'provider']}</Badge>;
  return <Badge tone="busy">{stalls.length > 0 ? 'recovered' : 'generating'}</Badge>;
}

/** A name in full, since two can differ anywhere. A long one breaks after its path, which is set back. */
export function Name({ name }: { name: string | null }): JSX.Element {
  const text = formatName(name);
  const split = text.startsWith('/') ? 0 : text.lastIndexOf('/') + 1;
  if (split === 0) return <>{text}</>;
  return (
    <>
      <span class="note">{text.slice(0, split)}</span>
      <span class="last-part">{text.slice(split)}</span>
    </>
  );
}
