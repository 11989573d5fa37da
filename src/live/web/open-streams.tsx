import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { formatCount, formatDuration } from '../../core/format.ts';
import type { OpenRecord } from '../../core/record.ts';
import { isTimed } from '../../core/samples.ts';
import { usePoll } from './api.ts';
import { Status } from './badge.tsx';
import { Panel } from './panel.tsx';
import { phasesOf, silenceOf } from './phases.ts';
import { isStalledNow, type RequestColumn, RequestTable } from './request-table.tsx';
import { BarKey, Track } from './track.tsx';
import { formatName, formatTokens } from './words.ts';

const PAGE_ROWS = 50;
/** Keeps young streams from filling the track. */
const MIN_SCALE_MS = 5000;

export function OpenStreams({ open, onOpen }: { open: number; onOpen(id: string): void }): JSX.Element {
  const [limit, setLimit] = useState(PAGE_ROWS);
  const polled = usePoll<OpenRecord[]>('streams', {}, { limit });
  const streams = polled.data ?? [];
  const scaleMs = Math.max(MIN_SCALE_MS, ...streams.map((row) => (isTimed(row) ? row.ageMs : 0)));
  const columns: RequestColumn<OpenRecord>[] = [
    { title: 'App', kind: 'app', cell: (row) => formatName(row.app) },
    { title: 'State', kind: 'state', cell: (row) => <Status record={row} /> },
    { title: 'Age', kind: 'number', cell: (row) => formatDuration(row.ageMs) },
    { title: 'Silent', kind: 'number silent', cell: (row) => formatDuration(silenceOf(row)) },
    {
      title: 'Tokens',
      kind: 'number',
      cell: (row) => formatTokens(isTimed(row) ? row.tokensSoFar : null, true),
    },
    { title: 'Timeline', kind: 'bar', cell: (row) => <Track phases={phasesOf(row)} scaleMs={scaleMs} /> },
  ];
  // Its row may be out of sight: the list can be scrolled, and holds still under the pointer.
  const flaggedAgoMs = ({ ageMs, stalls }: OpenRecord): number => ageMs - (stalls.at(-1)?.atMs ?? 0);
  const [newest] = streams.filter(isStalledNow).sort((a, b) => flaggedAgoMs(a) - flaggedAgoMs(b));
  const heading = (
    <>
      <p class="lead">
        {newest ? (
          <button type="button" class="link" onClick={() => onOpen(newest.id)}>
            Newest stall: {formatName(newest.model ?? newest.path)}
          </button>
        ) : (
          'Stalled first, then oldest'
        )}
      </p>
      <BarKey />
    </>
  );
  return (
    <Panel id="open-title" title="Open streams" heading={heading} polled={polled}>
      <div class="scroller">
        <RequestTable
          key={polled.limit}
          label="Open streams"
          rows={streams}
          columns={columns}
          leftNote="No longer in this list"
          onOpen={onOpen}
        />
        {streams.length === 0 && <p class="empty">No stream is open.</p>}
        {streams.length === polled.limit && open > streams.length && (
          <p class="more">
            {formatCount(streams.length)} of {formatCount(open)}.{' '}
            <button type="button" onClick={() => setLimit(streams.length * 2)}>
              Show more
            </button>
          </p>
        )}
      </div>
    </Panel>
  );
}
