// What `show` prints. Lines are not wrapped, so that a sentence or an id can be copied or searched for whole.

import { formatDuration } from '../../core/format.ts';
import { printable } from '../../core/text.ts';
import type { Why } from '../../explain/explained.ts';
import { ticketFacts } from '../../explain/ticket.ts';
import type { FoundCall } from '../../log/search.ts';
import { eventsOf, tokenChart } from './request-events.ts';

type ExplainedCall = FoundCall & { why: Why };

/** `ofTask` is what there is to say of the request's task. */
export function requestText({ request, client, why }: ExplainedCall, ofTask: string[] = []): string {
  const { model, app, task, budget, inFlight } = request;
  const heading = `${model ?? `${request.method} ${request.path}`}${app === null ? '' : ` for ${app}`}`;
  const context = [`budget ${budget}`, task !== null && `task ${task}`, inFlight && `${inFlight} in flight`];
  const events = eventsOf(request).map(([atMs, what]) => `  ${formatDuration(atMs).padStart(8)}  ${what}`);
  const seen = [
    client?.firstTokenMs != null && `its first token after ${formatDuration(client.firstTokenMs)}`,
    client?.totalMs != null && `the end after ${formatDuration(client.totalMs)}`,
  ].filter(Boolean);
  const facts = ticketFacts(request);
  const width = Math.max(0, ...facts.map(([label]) => label.length)) + 1;
  return paragraphs([
    [`${heading} (${context.filter(Boolean).join(', ')})`],
    [why.text, ...(why.cause === null ? [] : [`Cause: ${why.cause}`])],
    ofTask,
    ['Timeline', ...events],
    tokenChart(request),
    seen.length > 0 ? [`The end user's client saw ${seen.join(', and ')}.`] : [],
    ['For a ticket', ...facts.map(([label, value]) => `  ${`${label}:`.padEnd(width)} ${value}`)],
  ]);
}

export function paragraphs(groups: string[][]): string {
  const texts = groups.filter((lines) => lines.length > 0).map((lines) => lines.map(printable).join('\n'));
  return `${texts.join('\n\n')}\n`;
}
