// The parts of a request's details that lay things out in time: its attempts and its task.
import type { ComponentChildren, JSX } from 'preact';
import { formatCount, formatDuration } from '../../core/format.ts';
import type { AttemptReason, AttemptRecord } from '../../core/record.ts';
import { printable } from '../../core/text.ts';
import type { TaskStep, TaskSteps } from '../views.ts';
import { usePoll } from './api.ts';
import { Badge, Name, Status } from './badge.tsx';
import { phase, phasesOf, type TrackSegment } from './phases.ts';
import { BarKey, Track } from './track.tsx';
import { type AnyRecord, elapsedMs, formatName, stallNames } from './words.ts';

const TASK_POLL_MS = 2000;
const REASON_NAMES: Record<AttemptReason, string> = {
  first: 'First',
  slow: 'After a slow one',
  failed: 'After a failure',
  stalled: 'After a stall',
};

interface WaterfallRow {
  name: ComponentChildren;
  /** What is added to the times of `phases`. */
  offsetMs?: number;
  phases: TrackSegment[];
  tookMs: number;
  isCurrent?: boolean;
}

function Waterfall({ label, rows }: { label: string; rows: WaterfallRow[] }): JSX.Element {
  const shifted = rows.map(({ phases, offsetMs = 0 }) =>
    phases.flatMap(({ look, fromMs, toMs }) => phase(look, fromMs + offsetMs, toMs + offsetMs)),
  );
  const scaleMs = Math.max(...shifted.flat().map(({ toMs }) => toMs));
  return (
    <figure>
      <figcaption>
        {label} <BarKey />
      </figcaption>
      <ol class="waterfall" aria-label={label}>
        {rows.map(({ name, tookMs, isCurrent }, index) => (
          <li key={index} aria-current={isCurrent}>
            <span class="badges">{name}</span>
            <Track phases={shifted[index] ?? []} scaleMs={scaleMs} />
            <span class="number">{formatDuration(tookMs)}</span>
          </li>
        ))}
      </ol>
    </figure>
  );
}

/** A request that made one attempt has one row. */
export function Attempts({ record }: { record: AnyRecord }): JSX.Element {
  const rows = record.attempts?.map((attempt) => attemptRow(attempt, record));
  const only = { name: 'This request', phases: phasesOf(record), tookMs: elapsedMs(record) };
  return <Waterfall label={rows ? 'Attempts' : 'Timeline'} rows={rows ?? [only]} />;
}

function attemptRow(attempt: AttemptRecord, record: AnyRecord): WaterfallRow {
  const { reason, replica, startMs, won, outcome, error, stalls } = attempt;
  const endMs = attempt.totalMs ?? elapsedMs(record);
  const ending = formatName(outcome ?? 'open') + (error ? `: ${formatName(error)}` : '');
  const failed = outcome !== null && outcome !== 'ok' && outcome !== 'cancelled';
  const name = (
    <>
      {REASON_NAMES[reason] ?? formatName(reason)}
      {replica && <span class="note">on {formatName(replica)}</span>}
      {won && <Badge tone="good">won</Badge>}
      {(failed || !won) && <Badge tone={failed ? 'warn' : 'quiet'}>{ending}</Badge>}
      {stalls.length > 0 && <Badge tone="bad">stalled: {stallNames(record, stalls)}</Badge>}
    </>
  );
  const phases = won ? phasesOf(record, startMs) : loserPhases(attempt, endMs);
  return { name, phases, tookMs: endMs - startMs };
}

/** Of a loser, only the silence until it was flagged is known, so nothing after that is drawn as generating. */
function loserPhases({ startMs, firstTokenMs, stalls }: AttemptRecord, endMs: number): TrackSegment[] {
  const stall = stalls.find(({ kind }) => kind === 'gap');
  const silentFromMs = stall ? Math.max(firstTokenMs ?? 0, stall.atMs - (stall.limitMs ?? 0)) : endMs;
  return [
    ...phase('waiting', startMs, endMs),
    ...phase('generating', firstTokenMs, silentFromMs),
    ...phase('silence', silentFromMs, stall?.atMs ?? null),
  ];
}

/** The calls and stages of the request's task. A lone call has nothing to show. */
export function TaskCalls({ id, onOpen }: { id: string; onOpen(id: string): void }): JSX.Element | null {
  const options = { fromLog: true, everyMs: TASK_POLL_MS, isFinal: ({ ended }: TaskSteps) => ended };
  const { data, failure } = usePoll<TaskSteps>(`requests/${encodeURIComponent(id)}/task`, {}, options);
  if (data === null) return failure && <p class="more">The task's other calls could not be read.</p>;
  const { steps, leftOut, summary } = data;
  if (steps.length < 2) return null;
  const rowsOf = ({ line, startedAtEpochMs, number, pause }: TaskStep): WaterfallRow[] => {
    const offsetMs = startedAtEpochMs - (steps[0]?.startedAtEpochMs ?? 0);
    if (line.type === 'stage') return [plainRow(`stage ${line.stage}`, offsetMs, line.totalMs)];
    const isCurrent = line.id === id;
    const name = (
      <>
        <button type="button" class="link" onClick={() => onOpen(line.id)}>
          {number}. <Name name={line.model ?? line.path} />
        </button>
        {isCurrent && <span class="mark">this call</span>}
        {(line.outcome !== 'ok' || line.stalls.length > 0) && <Status record={line} />}
      </>
    );
    const row = { name, offsetMs, phases: phasesOf(line), tookMs: elapsedMs(line), isCurrent };
    return pause ? [row, plainRow(pause.name, offsetMs + row.tookMs, pause.ms)] : [row];
  };
  return (
    <div class={failure ? 'stale' : ''}>
      {summary && <p class="why quiet">{printable(summary)}</p>}
      <Waterfall label="The task's calls" rows={steps.flatMap(rowsOf)} />
      {leftOut > 0 && <p class="more">Calls further from this one, left out: {formatCount(leftOut)}</p>}
    </div>
  );
}

function plainRow(text: string, offsetMs: number, tookMs: number): WaterfallRow {
  const name = <span class="note">{printable(text)}</span>;
  return { name, offsetMs, phases: phase('waiting', 0, tookMs), tookMs };
}
