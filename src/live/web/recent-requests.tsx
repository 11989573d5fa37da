import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { formatCount, formatDuration } from '../../core/format.ts';
import type { OpenRecord, RequestRecord } from '../../core/record.ts';
import { isTimed, type RequestMeasure } from '../../core/samples.ts';
import { OUTCOME_CHOICES, type Overview, type RangeName, type Tails } from '../views.ts';
import { LIST_TITLE_ID, measureOf, type PageAddress, spanOf } from './address.ts';
import { type Polled, usePoll } from './api.ts';
import { Status } from './badge.tsx';
import { Panel, Tabs } from './panel.tsx';
import { phasesOf } from './phases.ts';
import { type RequestColumn, RequestTable } from './request-table.tsx';
import { Track } from './track.tsx';
import {
  type AnyRecord,
  elapsedMs,
  formatName,
  formatSpan,
  formatTime,
  formatTokens,
  MEASURE_NAMES,
} from './words.ts';

const PAGE_ROWS = 25;
const MAX_ROWS = 800;
const LOG_POLL_MS = 10_000;

interface RecentRequestsProps {
  overview: Overview;
  /** Of the figures, which reach further back than the rows. */
  names?: Tails['names'];
  range: RangeName | null;
  address: PageAddress;
}

export function RecentRequests({ overview, names, range, address }: RecentRequestsProps): JSX.Element {
  const { choices, choose } = address;
  const { model, app, since, until } = choices;
  const id = choices.find.trim();
  const filter = { model, app, outcome: OUTCOME_CHOICES.find((name) => name === choices.outcome) ?? '' };
  const span = spanOf(choices);
  const measure = measureOf(choices);
  const order = choices.order === 'slowest' ? 'slowest' : 'latest';
  // A range and the memory move on, and a link to a time must keep working.
  const reach = span && overview.log !== 'off' ? 'all' : (range ?? '');
  const query = { ...filter, since, until, range: reach, ...(order === 'slowest' && { order, measure }) };
  const question = JSON.stringify([id, query]);
  const [grown, setGrown] = useState({ question, rows: PAGE_ROWS });
  const wanted = grown.question === question ? grown.rows : PAGE_ROWS;
  // One more than is shown tells whether the list is cut.
  const limit = wanted + 1;
  const options = reach ? { limit, fromLog: true, everyMs: LOG_POLL_MS } : { limit };
  const listed = usePoll<AnyRecord[]>(id === '' ? 'requests' : null, query, options);
  const found = useSearch(id, limit, overview.log !== 'off');
  const polled = id === '' ? listed : found;
  const rows = polled.data?.slice(0, (polled.limit ?? limit) - 1) ?? [];
  const isCut = rows.length < (polled.data?.length ?? 0);
  // A WebSocket can be hours long, and would leave the other bars no room.
  const scaleMs = Math.max(0, ...(rows.some(isTimed) ? rows.filter(isTimed) : rows).map(elapsedMs));
  const columns: RequestColumn<AnyRecord>[] = [
    { title: 'App', kind: 'app', cell: (row) => formatName(row.app) },
    { title: 'Outcome', kind: 'state', cell: (row) => <Status record={row} /> },
    { title: 'Received', kind: 'number time', cell: (row) => formatTime(row.at) },
    { title: 'First token', kind: 'number', cell: (row) => formatDuration(row.firstTokenMs) },
    { title: 'Total', kind: 'number', cell: (row) => formatDuration(row.totalMs) },
    ...extraColumns(measure),
    {
      title: 'Tokens',
      kind: 'number',
      cell: (row) => formatTokens(row.outputTokens, row.tokenSource === 'estimated'),
    },
    { title: 'Timeline', kind: 'bar', cell: (row) => <Track phases={phasesOf(row)} scaleMs={scaleMs} /> },
  ];
  // An id names one request, so the other filters and the range could only hide it.
  const choice = (name: keyof typeof filter, values: readonly string[]): JSX.Element => (
    <select
      aria-label={`Filter by ${name}`}
      value={filter[name]}
      disabled={id !== ''}
      onChange={(event) => choose({ [name]: event.currentTarget.value })}
    >
      <option value="">Any {name}</option>
      {[...new Set([...values, filter[name]])].filter(Boolean).map((value) => (
        <option key={value} value={value}>
          {formatName(value)}
        </option>
      ))}
    </select>
  );
  const searched = overview.log === 'off' ? 'in memory' : 'in memory or in the log';
  const place = id !== '' ? searched : span ? 'in that time' : range ? `in the last ${range}` : 'in memory';
  const menuOf = (key: 'model' | 'app'): string[] =>
    [...(names?.[`${key}s`] ?? []), ...rows.map((row) => row[key] ?? '')].sort();
  const heading = (
    <>
      {id !== '' ? (
        <p>Anywhere {place}</p>
      ) : span ? (
        <button type="button" class="span" title="Any time" onClick={() => choose({ since: '', until: '' })}>
          {formatSpan(...span)} ×
        </button>
      ) : (
        <p>{range ? `In the last ${range}` : `${formatCount(overview.kept)} ${place}`}</p>
      )}
      <div class="filters">
        {id === '' && (
          <Tabs
            label="Order"
            values={['latest', 'slowest'] as const}
            chosen={order}
            nameOf={(name) => (name === 'latest' ? 'Latest' : 'Slowest')}
            onChoose={(name) => choose({ order: name === 'latest' ? '' : name })}
          />
        )}
        {choice('model', menuOf('model'))}
        {choice('app', menuOf('app'))}
        {choice('outcome', OUTCOME_CHOICES)}
        <input
          type="search"
          aria-label="Filter by id"
          placeholder="Request, trace or task id"
          spellcheck={false}
          maxLength={512}
          value={choices.find}
          onInput={(event) => choose({ find: event.currentTarget.value })}
        />
      </div>
    </>
  );
  const isFiltered = id !== '' || [...Object.values(filter), reach, span].some(Boolean);
  return (
    <Panel
      id={LIST_TITLE_ID}
      title="Requests"
      heading={heading}
      polled={polled}
      fromLog={id === '' && reach !== ''}
    >
      <RequestTable
        key={`${question} ${polled.limit}`}
        label="Requests"
        rows={rows}
        columns={columns}
        onOpen={address.open}
      />
      {rows.length === 0 && (
        <p class="empty">{isFiltered ? `No request ${place} matches.` : 'No request has finished yet.'}</p>
      )}
      {isCut && (
        <p class="more">
          These are the {id === '' ? order : 'latest'} {formatCount(rows.length)}.{' '}
          {rows.length < MAX_ROWS ? (
            <button type="button" onClick={() => setGrown({ question, rows: rows.length * 2 })}>
              Show more
            </button>
          ) : (
            'For others, drag over a time in a chart, or run tailspan requests.'
          )}
        </p>
      )}
    </Panel>
  );
}

/** The figure that the charts show, unless it has a column anyway. */
function extraColumns(measure: RequestMeasure): RequestColumn<AnyRecord>[] {
  if (measure === 'total' || measure === 'firstToken') return [];
  return [
    { title: MEASURE_NAMES[measure], kind: 'number', cell: (row) => formatDuration(row[`${measure}Ms`]) },
  ];
}

/** Looks among the open streams, since an alert's id is often that of one, then in memory and in the log. */
function useSearch(id: string, limit: number, hasLog: boolean): Polled<AnyRecord[]> {
  const open = usePoll<OpenRecord[]>(id === '' ? null : 'streams', { id }, { limit });
  const kept = usePoll<RequestRecord[]>(id === '' ? null : 'requests', { id }, { limit });
  const asksLog = hasLog && kept.data !== null && kept.data.length < limit;
  const once = { limit, fromLog: true, isFinal: () => true };
  const logged = usePoll<RequestRecord[]>(asksLog ? 'requests' : null, { id, range: 'all' }, once);
  const parts = asksLog ? [open, kept, logged] : [open, kept];
  // A finished record comes later in the list, so it takes the place of the same request's open one.
  const rows = new Map(parts.flatMap(({ data }): AnyRecord[] => data ?? []).map((row) => [row.id, row]));
  const { failure, complaint } = parts.find((part) => part.failure !== null) ?? kept;
  const isKnown = rows.size > 0 || parts.every(({ data }) => data !== null);
  return { data: isKnown ? [...rows.values()] : null, limit: kept.limit, failure, complaint };
}
