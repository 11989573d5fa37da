import { Fragment, type JSX } from 'preact';
import { formatDuration } from '../../core/format.ts';
import { isTimed } from '../../core/samples.ts';
import { ticketFacts } from '../../explain/ticket.ts';
import type { Lookup } from '../views.ts';
import { formatInstant, formatName, hasReply, stallName } from './words.ts';

type LabelledFact = [label: string, value: string | number | null | undefined];

/** What a ticket has, and what it leaves out. */
export function AllFacts({ request, client }: Lookup): JSX.Element {
  const flags = request.stalls.map(
    (stall) => `${stallName(stall, hasReply(request))} at ${formatDuration(stall.atMs)}`,
  );
  const timed = (label: string, ms: number | null | undefined): LabelledFact => [
    label,
    ms && formatDuration(ms),
  ];
  const own: LabelledFact[] = [
    ['Received', formatInstant(request.at)],
    ['App', request.app],
    ['Task', request.task && `${request.task} (${request.taskSource})`],
    ['Budget', request.budget],
    ['Flagged', flags.join(', ')],
    ['API', isTimed(request) ? request.api : `${request.api}, in no latency figure`],
    ["Its socket's id", request.socketId],
    ['In flight', request.inFlight],
    ['Tools called', request.tools?.join(', ')],
    ['Prompt change', request.promptChange],
    ['Reasoning tokens', request.reasoningTokens],
    ['Tokens a second', request.tokensPerSecond],
    timed('Uploaded at', request.uploadMs),
    timed('First content at', request.firstContentMs),
    timed('Last token at', request.lastTokenMs),
    timed('Flushed at', request.flushMs),
    timed('Client blocked', request.clientBlockedMs),
    timed("tailspan's pause", request.loopLagMs),
    timed('Client: first token', client?.firstTokenMs),
    timed('Client: total', client?.totalMs),
  ];
  // All of the page's times are in the browser's zone.
  const ticket = ticketFacts(request).filter(([, value]) => value !== request.at);
  return (
    <div class="facts">
      <Facts facts={ticket} />
      <Facts facts={own.filter(([, value]) => value)} />
    </div>
  );
}

function Facts({ facts }: { facts: LabelledFact[] }): JSX.Element {
  return (
    <dl>
      {facts.map(([label, value]) => (
        <Fragment key={label}>
          <dt class="note">{formatName(label)}</dt>
          <dd>{formatName(String(value))}</dd>
        </Fragment>
      ))}
    </dl>
  );
}
