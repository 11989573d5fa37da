import { type JSX, render } from 'preact';
import { useEffect, useReducer } from 'preact/hooks';
import { formatCount } from '../../core/format.ts';
import { type Overview, RANGE_NAMES, type RangeName, type Tails } from '../views.ts';
import { measureOf, type PageAddress, useAddress } from './address.ts';
import { type Failure, FailureCount, usePoll } from './api.ts';
import { Badge } from './badge.tsx';
import { ModelTails } from './model-tails.tsx';
import { OpenStreams } from './open-streams.tsx';
import { Tabs } from './panel.tsx';
import { RecentRequests } from './recent-requests.tsx';
import { RequestDetails } from './request-details.tsx';
import { Welcome } from './welcome.tsx';
import { zoneName } from './words.ts';

const RANGE_POLL_MS = 5000;
const RANGE_TITLES = { live: 'Live', hour: 'Hour', day: 'Day', week: 'Week' };

function Page(): JSX.Element {
  const { data: overview, failure } = usePoll<Overview>('overview', {}, { whileHidden: true });
  const [failingRoutes, countFailure] = useReducer((count: number, change: number) => count + change, 0);
  const address = useAddress();
  const stalled = overview?.stalled ?? 0;
  const news = failure ? 'disconnected' : stalled > 0 ? `${stalled} stalled` : null;
  useEffect(() => {
    document.title = news ? `${news} · tailspan` : 'tailspan';
  }, [news]);
  return (
    <FailureCount.Provider value={countFailure}>
      <header class="top">
        <h1>
          <img src="icon.svg" alt="" width="26" height="26" />
          tailspan
        </h1>
        <span role="status">
          {(overview || failure) && (
            <Connection ready={overview?.ready} failure={failure} inPart={failingRoutes > 0} />
          )}
        </span>
        {overview && (
          <ul class={failure ? 'totals stale' : 'totals'}>
            {(['stalled', 'open', 'finished'] as const).map((name) => (
              <li key={name} class={name === 'stalled' && stalled > 0 ? 'bad' : ''}>
                <b>{formatCount(overview[name])}</b> {name}
              </li>
            ))}
          </ul>
        )}
      </header>
      {failure && (
        <p class="banner" role="alert">
          {failure === 'unauthorized'
            ? 'The proxy refused the token. Reload the page to give it again.'
            : 'The proxy is not answering. This is the last that it said; the page keeps trying.'}
        </p>
      )}
      {overview && <Sections overview={overview} address={address} stale={failure !== null} />}
      {address.openedId && <RequestDetails id={address.openedId} address={address} pageFailure={failure} />}
    </FailureCount.Provider>
  );
}

function Sections(props: { overview: Overview; address: PageAddress; stale: boolean }): JSX.Element {
  const { overview, address } = props;
  const { hasModelCall, open, kept, log } = overview;
  const hasLog = log !== 'off';
  const range: RangeName | null =
    RANGE_NAMES.find((name) => hasLog && name === address.choices.range) ?? null;
  const welcomes = !hasModelCall && log !== 'reading' && range === null && address.choices.find === '';
  const tails = usePoll<Tails>(
    welcomes ? null : 'tails',
    { measure: measureOf(address.choices), range: range ?? '' },
    range ? { fromLog: true, everyMs: RANGE_POLL_MS } : {},
  );
  return (
    <main class={props.stale ? 'stale' : ''}>
      {welcomes && <Welcome overview={overview} />}
      {(!welcomes || open > 0) && <OpenStreams open={open} onOpen={address.open} />}
      {(!welcomes || kept > 0) && (
        <div class="range">
          {hasLog && (
            <Tabs
              label="Range"
              values={['live', ...RANGE_NAMES] as const}
              chosen={range ?? 'live'}
              nameOf={(name) => RANGE_TITLES[name]}
              onChoose={(name) =>
                address.choose({ range: name === 'live' ? '' : name, since: '', until: '' })
              }
            />
          )}
          {log === 'off' && <p>The log is off, so the page has only what is in memory.</p>}
          {log === 'unreadable' && <Badge tone="warn">the history could not be read from the log</Badge>}
          <p class="zone">Times are in {zoneName()}</p>
        </div>
      )}
      {!welcomes && <ModelTails polled={tails} range={range} address={address} />}
      {(!welcomes || kept > 0) && (
        <RecentRequests overview={overview} names={tails.data?.names} range={range} address={address} />
      )}
    </main>
  );
}

function Connection(props: { ready?: boolean; failure: Failure | null; inPart: boolean }): JSX.Element {
  if (props.failure) return <Badge tone="warn">disconnected</Badge>;
  if (props.inPart) return <Badge tone="warn">partly stale</Badge>;
  return props.ready ? <Badge tone="good">live</Badge> : <Badge tone="quiet">draining</Badge>;
}

const root = document.getElementById('page');
if (root) render(<Page />, root);
