// What `show` prints. Lines are not wrapped, so that a sentence or an id can be copied or searched for whole.

import { left, right } from '../../analysis/documents/document.ts';
import { renderTable } from '../../analysis/documents/text.ts';
import { formatDuration } from '../../core/format.ts';
import { printable } from '../../core/text.ts';
import type { Why } from '../../explain/explained.ts';
import { ticketFacts } from '../../explain/ticket.ts';
import type { FoundCall } from '../../log/search.ts';
import { eventsOf, tokenChart } from './request-events.ts';

const WATERFALL_WIDTH = 24;

type ExplainedCall = FoundCall & { why: Why };

export function requestText({ request, client, why }: ExplainedCall): string {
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
    ['Timeline', ...events],
    tokenChart(request),
    seen.length > 0 ? [`The end user's client saw ${seen.join(', and ')}.`] : [],
    ['For a ticket', ...facts.map(([label, value]) => `  ${`${label}:`.padEnd(width)} ${value}`)],
  ]);
}

export function callsText(calls: readonly ExplainedCall[]): string {
  const beganEpochMs = calls.map(({ request }) => Date.parse(request.at)).find(Number.isFinite) ?? 0;
  const spans = calls.map(({ request }) => {
    const startMs = Date.parse(request.at) - beganEpochMs || 0;
    return { startMs, endMs: startMs + (request.totalMs ?? 0) };
  });
  const wholeMs = spans.reduce((latest, { endMs }) => Math.max(latest, endMs), 0);
  const column = (ms: number): number =>
    Math.min(WATERFALL_WIDTH - 1, Math.floor((ms / wholeMs) * WATERFALL_WIDTH) || 0);
  const rows = calls.map(({ request }, index) => {
    const { startMs = 0, endMs = 0 } = spans[index] ?? {};
    return [
      String(index + 1),
      request.id,
      request.model ?? request.path,
      request.outcome,
      ...[startMs, request.firstTokenMs, request.totalMs].map(formatDuration),
      ' '.repeat(column(startMs)) + '█'.repeat(column(endMs) - column(startMs) + 1),
    ];
  });
  const columns = [
    ...right('call'),
    ...['id', 'model', 'outcome'].map(left),
    ...right('began', 'first token', 'total'),
    left(''),
  ];
  const from = beganEpochMs === 0 ? '' : `, from ${new Date(beganEpochMs).toISOString()}`;
  return paragraphs([
    [`${calls.length} calls in ${formatDuration(wholeMs)}${from}`],
    renderTable(columns, rows, Number.POSITIVE_INFINITY).split('\n'),
    calls.flatMap(({ why }, index) => (why.cause ? [`Call ${index + 1} (${why.cause}): ${why.text}`] : [])),
    ['For the timeline of one call, and what a ticket needs: tailspan show ID'],
  ]);
}

function paragraphs(groups: string[][]): string {
  const texts = groups.filter((lines) => lines.length > 0).map((lines) => lines.map(printable).join('\n'));
  return `${texts.join('\n\n')}\n`;
}
