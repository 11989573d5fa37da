import type { JSX } from 'preact';
import { formatCount, formatDuration } from '../../core/format.ts';
import { isTimed } from '../../core/samples.ts';
import { engineText } from '../../explain/server.ts';
import type { Lookup } from '../views.ts';
import { formatInstant, formatName, formatTokens } from './words.ts';

export function AllFacts({ request, client }: Lookup): JSX.Element {
  const estimated = request.tokenSource === 'estimated';
  const output =
    request.outcome === null
      ? formatTokens(request.tokensSoFar, true)
      : formatTokens(request.outputTokens, estimated);
  const counts = {
    Input: formatTokens(request.inputTokens, estimated),
    Output: output,
    Reasoning: formatCount(request.reasoningTokens),
    Cached: formatCount(request.cachedTokens),
    'Written to cache': formatCount(request.cacheWriteTokens ?? null),
    'Prompt change': request.promptChange ?? null,
    'Per second': request.tokensPerSecond,
    Source: request.tokenSource,
  };
  const reply = {
    Status: request.status,
    Error: request.error,
    'Finish reason': request.finishReason,
    'Tools called': request.tools?.join(', ') ?? null,
    'First content': formatDuration(request.firstContentMs),
    'Committed at': formatDuration(request.committedMs),
    'Client blocked': formatDuration(request.clientBlockedMs),
    'Proxy pause': formatDuration(request.loopLagMs),
    ...(client && {
      'Client: 1st token': formatDuration(client.firstTokenMs),
      'Client: total': formatDuration(client.totalMs),
    }),
  };
  const provider = {
    Upstream: request.upstream,
    Replica: request.replica,
    'Answered by': request.responseModel,
    'Its request id': request.providerRequestId,
    'Response id': request.responseId,
    'Its own time': formatDuration(request.providerMs),
    'Its own queue': formatDuration(request.serverQueueMs ?? null),
    Prefill: formatDuration(request.prefillMs ?? null),
    'Its peak load': engineText(request),
    'Service tier': request.serviceTier,
    ...Object.fromEntries(
      (request.attempts ?? []).map(({ providerRequestId }, index) => [
        `Attempt ${index + 1}'s id`,
        providerRequestId,
      ]),
    ),
    ...request.headers,
  };
  const kind = request.transport === 'websocket' ? 'WebSocket' : request.method;
  const names = {
    Id: request.id,
    'Trace id': request.traceId,
    "Its socket's id": request.socketId ?? null,
    Task: request.task && `${request.task} (${request.taskSource})`,
    Received: formatInstant(request.at),
    Call: `${kind} ${request.path}`.trim() || null,
    API: isTimed(request) ? request.api : `${request.api}, in no latency figure`,
    App: request.app,
    'In flight': request.inFlight,
    Budget: request.budget,
    'Earlier tries': request.retry || null,
  };
  return (
    <div class="facts">
      <Facts title="Request" facts={names} />
      <Facts title="Tokens" facts={counts} />
      <Facts title="Provider" facts={provider} />
      <Facts title="Reply" facts={reply} />
    </div>
  );
}

/** What is not known is left out. */
function Facts({
  title,
  facts,
}: {
  title: string;
  facts: Record<string, string | number | null>;
}): JSX.Element | null {
  const known = Object.entries(facts).filter(([, value]) => value != null && value !== '-');
  if (known.length === 0) return null;
  return (
    <div>
      <h3>{title}</h3>
      <dl>
        {known.map(([name, value]) => (
          <div key={name}>
            <dt>{formatName(name)}</dt>
            <dd>{formatName(String(value))}</dd>
          </div>
        ))}
      </dl>
    </div>
  );
}
