// The tables of a request's details that lay things out in time: its steps, its attempts and its task.
import type { ComponentChildren, JSX } from 'preact';
import { formatCount, formatDuration } from '../../core/format.ts';
import type { AttemptReason, AttemptRecord } from '../../core/record.ts';
import { printable } from '../../core/text.ts';
import type { TaskStep, TaskSteps } from '../views.ts';
import { usePoll } from './api.ts';
import { Badge, Name, type Tone } from './badge.tsx';
import { pausesOf, phase, phasesOf, type TrackSegment, VISIBLE_PAUSE_MS } from './phases.ts';
import { Track } from './track.tsx';
import { type AnyRecord, elapsedMs, formatName, stallNames } from './words.ts';

const TASK_POLL_MS = 2000;
const STEP_TONES: Record<TaskStep['state'], Tone> = {
  client_closed: 'warn',
  ok: 'good',
  open: 'busy',
  failed: 'warn',
  stalled: 'bad',
};
const REASON_NAMES: Record<AttemptReason, string> = {
  first: 'First',
  slow: 'After a slow one',
  failed: 'After a failure',
  stalled: 'After a stall',
};

interface WaterfallRow {
  key: string;
  number?: number;
  name: ComponentChildren;
  segments: TrackSegment[];
  state?: ComponentChildren;
  isCurrent?: boolean;
}

function Waterfall(props: {
  label: string;
  subject: string;
  rows: WaterfallRow[];
  scaleMs: number;
}): JSX.Element {
  return (
    <table
      class={props.rows.some((row) => 'state' in row) ? 'timeline long-names' : 'timeline'}
      aria-label={props.label}
    >
      <thead>
        <tr>
          <th>{props.subject}</th>
          <th>Timeline</th>
          <th class="number">Took</th>
          <th class="number">Ended at</th>
        </tr>
      </thead>
      <tbody>
        {props.rows.map(({ key, number, name, segments, state, isCurrent }) => {
          const toMs = endOf(segments);
          return (
            <tr key={key} aria-current={isCurrent}>
              <th scope="row">
                {number && <span class="note">{number}. </span>}
                {name} {state}
              </th>
              <td>
                <Track phases={segments} scaleMs={props.scaleMs} />
              </td>
              <td class="number">{formatDuration(toMs - (segments[0]?.fromMs ?? 0))}</td>
              <td class="number">{formatDuration(toMs)}</td>
            </tr>
          );
        })}
      </tbody>
    </table>
  );
}

function waitThenReply(fromMs: number, firstTokenMs: number | null, toMs: number): TrackSegment[] {
  return [
    ...phase('Waiting', 'waiting', fromMs, firstTokenMs ?? toMs),
    ...phase('Reply', 'generating', firstTokenMs, toMs),
  ];
}

function pause(gap: TaskStep['gap'], startMs: number): TrackSegment[] {
  if (gap === null || gap.ms < VISIBLE_PAUSE_MS) return [];
  return phase('Gap', 'silence', startMs + gap.atMs, startMs + gap.atMs + gap.ms);
}

function endOf(segments: readonly TrackSegment[]): number {
  return Math.max(0, ...segments.map(({ toMs }) => toMs));
}

export function Steps({ record }: { record: AnyRecord }): JSX.Element {
  const rows = phasesOf(record).map((step) => {
    const inside =
      step.look === 'generating' ? pausesOf(record).filter(({ toMs }) => toMs <= step.toMs + 1) : [];
    return { key: step.name, name: step.name, segments: [step, ...inside] };
  });
  return <Waterfall label="Timeline" subject="Step" rows={rows} scaleMs={elapsedMs(record)} />;
}

export function Attempts({ record }: { record: AnyRecord }): JSX.Element | null {
  const endMs = elapsedMs(record);
  const rows = (record.attempts ?? []).map((attempt, index) => ({
    key: `${index}`,
    name: (
      <>
        {REASON_NAMES[attempt.reason] ?? formatName(attempt.reason)}
        {attempt.replica && <span class="note"> on {formatName(attempt.replica)}</span>}
      </>
    ),
    state: <AttemptState attempt={attempt} record={record} />,
    segments: attemptSegments(attempt, record),
  }));
  return rows.length === 0 ? null : (
    <Waterfall label="Attempts" subject="Attempt" rows={rows} scaleMs={endMs} />
  );
}

/** Of a loser, only the silence until it was flagged is known, so nothing after that is drawn as generating. */
function attemptSegments(attempt: AttemptRecord, record: AnyRecord): TrackSegment[] {
  const { startMs, firstTokenMs, stalls, won } = attempt;
  const endMs = attempt.totalMs ?? elapsedMs(record);
  const stall = stalls.find(({ kind }) => kind === 'gap');
  if (won || !stall)
    return [...waitThenReply(startMs, firstTokenMs, endMs), ...(won ? pausesOf(record) : [])];
  const silentFromMs = Math.max(firstTokenMs ?? 0, stall.atMs - (stall.limitMs ?? 0));
  return [
    ...waitThenReply(startMs, firstTokenMs, silentFromMs),
    ...phase('Gap', 'silence', silentFromMs, stall.atMs),
    ...phase('After', 'waiting', stall.atMs, endMs),
  ];
}

function AttemptState({ attempt, record }: { attempt: AttemptRecord; record: AnyRecord }): JSX.Element {
  const { won, outcome, error, stalls } = attempt;
  const ending = formatName(outcome ?? 'open') + (error ? `: ${formatName(error)}` : '');
  const failed = outcome !== null && outcome !== 'ok' && outcome !== 'cancelled';
  return (
    <span class="badges">
      {won && <Badge tone="good">won</Badge>}
      {(failed || !won) && <Badge tone={failed ? 'warn' : 'quiet'}>{ending}</Badge>}
      {stalls.length > 0 && <Badge tone="bad">stalled: {stallNames(record, stalls)}</Badge>}
    </span>
  );
}

/** The calls and stages of the request's task. A lone call has nothing to show. */
export function TaskCalls({ id, onOpen }: { id: string; onOpen(id: string): void }): JSX.Element | null {
  const options = { fromLog: true, everyMs: TASK_POLL_MS, isFinal: ({ ended }: TaskSteps) => ended };
  const { data, failure } = usePoll<TaskSteps>(`requests/${encodeURIComponent(id)}/task`, {}, options);
  if (data === null) return failure && <p class="left-out">The task's other calls could not be read.</p>;
  const { steps, leftOut, summary } = data;
  if (steps.length < 2) return null;
  const startedAt = steps[0]?.startedAtEpochMs ?? 0;
  const rows = steps.flatMap((step, index): WaterfallRow[] => {
    const fromMs = step.startedAtEpochMs - startedAt;
    const firstTokenMs = step.firstTokenMs === null ? null : fromMs + step.firstTokenMs;
    const { id: callId, state } = step;
    const name = <Name name={step.name} />;
    const toMs = fromMs + step.elapsedMs;
    const row = {
      key: callId ?? `${index}`,
      isCurrent: callId === id,
      number: step.number,
      name:
        callId === null || callId === id ? (
          <>
            {name} <span class="mark">{callId === null ? 'stage' : 'this call'}</span>
          </>
        ) : (
          <button type="button" class="link" onClick={() => onOpen(callId)}>
            {name}
          </button>
        ),
      state: state !== 'ok' && <Badge tone={STEP_TONES[state]}>{state}</Badge>,
      segments: [...waitThenReply(fromMs, firstTokenMs, toMs), ...pause(step.gap, fromMs)],
    };
    if (step.pause === undefined) return [row];
    const segments = phase('Pause', 'waiting', toMs, toMs + step.pause.ms);
    return [
      row,
      { key: `after ${row.key}`, name: <span class="note">{printable(step.pause.name)}</span>, segments },
    ];
  });
  const scaleMs = Math.max(...rows.map(({ segments }) => endOf(segments)));
  return (
    <div class={failure ? 'stale' : ''}>
      {summary && (
        <div class="why quiet">
          <p>{printable(summary)}</p>
        </div>
      )}
      <Waterfall label="The task's calls" subject="The task's calls" rows={rows} scaleMs={scaleMs} />
      {leftOut > 0 && <p class="left-out">Calls further from this one, left out: {formatCount(leftOut)}</p>}
    </div>
  );
}
