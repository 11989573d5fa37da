import type { JSX } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { printable } from '../../core/text.ts';
import { mainCause, wholeWait } from '../../explain/waits.ts';
import type { Lookup } from '../views.ts';
import { linkTo, type PageAddress } from './address.ts';
import { type Failure, type Polled, usePoll } from './api.ts';
import { Badge, Name, Status } from './badge.tsx';
import { CopyButton } from './copy-button.tsx';
import { AllFacts } from './facts.tsx';
import { endsSelection } from './request-table.tsx';
import { TokenChart } from './token-chart.tsx';
import { Attempts, TaskCalls } from './waterfalls.tsx';
import { CAUSE_NAMES, formatName, hasTimes } from './words.ts';

interface RequestDetailsProps {
  id: string;
  address: PageAddress;
  /** What the page as a whole has met. A lookup may be slow by itself, so it cannot tell that the proxy hangs. */
  pageFailure: Failure | null;
}

export function RequestDetails({ id, address, pageFailure }: RequestDetailsProps): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  const isMounted = useRef(true);
  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    return () => {
      // After Back it is still open. Only closing it gives the focus back to the row.
      isMounted.current = false;
      element?.close();
    };
  }, []);
  const polled = usePoll<Lookup>(
    `requests/${encodeURIComponent(id)}`,
    {},
    { fromLog: true, isFinal: ({ request }) => request.outcome !== null && hasTimes(request) },
  );
  const { data } = polled;
  const failure = polled.failure ?? (data?.request.outcome ? null : pageFailure);
  const wasClicked = useRef(false);
  const onClick = (event: JSX.TargetedMouseEvent<HTMLDialogElement>): void => {
    // The second half of the double click that opened it lands on whatever is now under the pointer.
    wasClicked.current ||= event.detail < 2;
    if (!wasClicked.current) event.stopPropagation();
    else if (event.target === event.currentTarget && !endsSelection(event)) event.currentTarget.close();
  };
  return (
    <dialog
      ref={dialog}
      aria-labelledby="details-title"
      onMouseDown={(event) => event.detail > 1 && !wasClicked.current && event.preventDefault()}
      onClickCapture={onClick}
      onClose={() => isMounted.current && address.close()}
    >
      <header>
        <h2 id="details-title">
          {data ? <Name name={data.request.model ?? data.request.path} /> : 'Request'}
        </h2>
        {data && (failure ? <Badge tone="warn">not updating</Badge> : <Status record={data.request} />)}
        <button type="button" onClick={() => dialog.current?.close()}>
          Close
        </button>
      </header>
      <article key={id}>
        {(failure || data === null) && <Absence id={id} polled={{ ...polled, failure }} />}
        {data && <Contents lookup={data} isStale={failure !== null} onOpen={address.open} />}
      </article>
    </dialog>
  );
}

/** A request that passed no limit has no cause, but someone still took most of its time. */
function causeText({ request, why: { cause } }: Lookup): string {
  if (cause === null) return `Most of its time: ${CAUSE_NAMES[mainCause(wholeWait(request))]}`;
  if (cause === 'proxy' && (request.outcome === 'shutdown' || request.error === 'shutting_down'))
    return "Cause: tailspan's shutdown";
  return `Cause: ${CAUSE_NAMES[cause] ?? printable(cause)}`;
}

function Contents(props: { lookup: Lookup; isStale: boolean; onOpen(id: string): void }): JSX.Element {
  const { request, why, ticket, publicUrl } = props.lookup;
  const route = request.outcome === 'ok' ? `requests/${encodeURIComponent(request.id)}` : null;
  const unusual = usePoll<Lookup>(route, { compare: 'yes' }, { fromLog: true, isFinal: () => true }).data
    ?.unusual;
  const hasChart = !!request.timeline?.length;
  return (
    <div class={props.isStale ? 'stale' : ''}>
      <div class={why.cause === null ? (unusual ? 'why warn' : 'why quiet') : 'why bad'}>
        <h3>{printable(why.text)}</h3>
        {unusual && <p>{unusual}</p>}
        <strong>{causeText(props.lookup)}</strong>
        <CopyButton label="Copy link" text={linkTo(request.id, publicUrl)} />
        <CopyButton label="Copy for a ticket" text={ticket} />
      </div>
      {hasChart && <TokenChart record={request} />}
      {hasTimes(request) && (request.attempts || !hasChart) && <Attempts record={request} />}
      {request.task !== null && <TaskCalls id={request.id} onOpen={props.onOpen} />}
      <AllFacts {...props.lookup} />
    </div>
  );
}

/** Why there are no details, or none that are current. */
function Absence({ id, polled }: { id: string; polled: Polled<Lookup> }): JSX.Element {
  const { data, failure, complaint } = polled;
  if (failure === null) return <p class="empty">Looking for the request…</p>;
  if (failure !== 'missing') {
    const trouble = complaint?.error ? `The proxy says: ${complaint.error}` : 'The proxy is not answering.';
    return <p class="banner">{data ? `${trouble} This is the last that it said.` : trouble}</p>;
  }
  return (
    <p class="empty">
      {formatName(id)}: {complaint?.error}.
    </p>
  );
}
