import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { formatCount, formatDuration } from '../../core/format.ts';
import { type OpenRecord, OUTCOMES, type RequestRecord } from '../../core/record.ts';
import { isTimed } from '../../core/samples.ts';
import type { Overview, RangeName } from '../views.ts';
import type { PageAddress } from './address.ts';
import { type Polled, usePoll } from './api.ts';
import { Status } from './badge.tsx';
import { Panel } from './panel.tsx';
import { type RequestColumn, RequestTable } from './request-table.tsx';
import { Bar } from './track.tsx';
import { type AnyRecord, elapsedMs, formatName, formatTime, formatTokens } from './words.ts';

const PAGE_ROWS = 25;
const MAX_ROWS = 800;
const OUTCOME_CHOICES: readonly string[] = ['stalled', 'failed', ...OUTCOMES];
const LOG_POLL_MS = 10_000;

interface RecentRequestsProps {
  overview: Overview;
  range: RangeName | null;
  address: PageAddress;
}

export function RecentRequests({ overview, range, address }: RecentRequestsProps): JSX.Element {
  const { choices, choose } = address;
  const [limit, setLimit] = useState(PAGE_ROWS);
  const id = choices.find.trim();
  const outcome = OUTCOME_CHOICES.includes(choices.outcome) ? choices.outcome : '';
  const filter = { model: choices.model, app: choices.app, outcome };
  const query = { ...filter, range: range ?? '' };
  const options = range ? { limit, fromLog: true, everyMs: LOG_POLL_MS } : { limit };
  const listed = usePoll<AnyRecord[]>(id === '' ? 'requests' : null, query, options);
  const found = useSearch(id, limit, overview.log !== 'off');
  const polled = id === '' ? listed : found;
  const rows = polled.data ?? [];
  // A WebSocket can be hours long, and would leave the other bars no room.
  const scaleMs = Math.max(0, ...(rows.some(isTimed) ? rows.filter(isTimed) : rows).map(elapsedMs));
  const columns: RequestColumn<AnyRecord>[] = [
    { title: 'App', kind: 'app', cell: (row) => formatName(row.app) },
    { title: 'Outcome', kind: 'state', cell: (row) => <Status record={row} /> },
    { title: 'Received', kind: 'number', cell: (row) => formatTime(row.at) },
    { title: 'First token', kind: 'number', cell: (row) => formatDuration(row.firstTokenMs) },
    { title: 'Total', kind: 'number', cell: (row) => formatDuration(row.totalMs) },
    {
      title: 'Tokens',
      kind: 'number',
      cell: (row) => formatTokens(row.outputTokens, row.tokenSource === 'estimated'),
    },
    { title: 'Timeline', kind: 'bar', cell: (row) => <Bar record={row} scaleMs={scaleMs} /> },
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
  const place = id !== '' ? searched : range ? `in the last ${range}` : 'in memory';
  const heading = (
    <>
      <p>
        {id !== ''
          ? `Anywhere ${place}`
          : range
            ? `The latest ${place}`
            : `${formatCount(overview.kept)} ${place}`}
      </p>
      <div class="filters">
        {choice('model', [...new Set([...overview.models, ...rows.map((row) => row.model ?? '')])].sort())}
        {choice('app', [...new Set([...overview.apps, ...rows.map((row) => row.app ?? '')])].sort())}
        {choice('outcome', OUTCOME_CHOICES)}
        <input
          type="search"
          aria-label="Filter by id"
          placeholder="Request, provider, trace or task id"
          spellcheck={false}
          maxLength={512}
          value={choices.find}
          onInput={(event) => choose({ find: event.currentTarget.value })}
        />
      </div>
    </>
  );
  const isFiltered = id !== '' || Object.values(query).some(Boolean);
  return (
    <Panel
      id="recent-title"
      title="Recent requests"
      heading={heading}
      polled={polled}
      fromLog={id === '' && range !== null}
    >
      <RequestTable
        key={JSON.stringify([id, query, limit])}
        label="Recent requests"
        rows={rows}
        columns={columns}
        onOpen={address.open}
      />
      {rows.length === 0 && (
        <p class="empty">{isFiltered ? `No request ${place} matches.` : 'No request has finished yet.'}</p>
      )}
      {rows.length >= limit && limit < MAX_ROWS && (
        <button type="button" class="more" onClick={() => setLimit(limit * 2)}>
          Show more
        </button>
      )}
    </Panel>
  );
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
  return { data: isKnown ? [...rows.values()] : null, failure, complaint };
}
