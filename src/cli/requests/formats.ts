import { left, right } from '../../analysis/documents/document.ts';
import { renderTable } from '../../analysis/documents/text.ts';
import { formatDuration } from '../../core/format.ts';
import type { Budget } from '../../core/settings.ts';
import type { LoggedRequest } from '../../log/logged-line.ts';
import { csvRow } from '../csv.ts';
import { safeJson } from '../output.ts';
import { whyLogged } from './why-logged.ts';

const ROWS_PER_WRITE = 1000;

/** Gives the text of some records in pieces. The first batch of a list has its heading. */
type ListFormat = (records: LoggedRequest[], isFirst: boolean) => Iterable<string>;

const TABLE_COLUMNS = [
  ...['received (UTC)', 'id', 'model', 'app', 'outcome'].map(left),
  ...right('first token', 'longest gap', 'total'),
  ...['stalls', 'cause'].map(left),
];

/** Scripts may count on the order, so new columns go at the end. */
const CSV_FIELDS = [
  'at',
  'id',
  'upstream',
  'replica',
  'api',
  'model',
  'responseModel',
  'app',
  'task',
  'traceId',
  'budget',
  'stream',
  'status',
  'outcome',
  'error',
  'finishReason',
  'inFlight',
  'uploadMs',
  'queueMs',
  'connectMs',
  'headersMs',
  'firstTokenMs',
  'firstContentMs',
  'maxGapMs',
  'totalMs',
  'clientBlockedMs',
  'loopLagMs',
  'inputTokens',
  'outputTokens',
  'reasoningTokens',
  'cachedTokens',
  'tokenSource',
  'tokensPerSecond',
  'providerRequestId',
  'responseId',
  'providerMs',
  'serviceTier',
  'retry',
] as const satisfies (keyof LoggedRequest)[];

export const jsonFormat: ListFormat = (records) => inPieces(records, (record) => `${safeJson(record)}\n`);

export function csvFormat(budgets: readonly Budget[] | undefined): ListFormat {
  return function* (records, isFirst) {
    if (isFirst) yield csvRow([...CSV_FIELDS, 'attempts', 'stalls', 'cause', 'why']);
    yield* inPieces(records, (record) => {
      const { cause, text } = whyLogged(record, budgets);
      const extras = [record.attempts?.length, stallKinds(record), cause, cause && text];
      return csvRow([...CSV_FIELDS.map((field) => record[field]), ...extras]);
    });
  };
}

export function tableFormat(budgets: readonly Budget[] | undefined): ListFormat {
  return function* (records) {
    const rows = records.map((record) => [
      record.at.slice(0, 19).replace('T', ' '),
      record.id,
      record.model ?? `${record.method} ${record.path}`,
      record.app ?? '-',
      record.error === null ? record.outcome : `${record.outcome} (${record.error})`,
      ...[record.firstTokenMs, record.maxGapMs, record.totalMs].map(formatDuration),
      stallKinds(record) || '-',
      whyLogged(record, budgets).cause ?? '-',
    ]);
    // Nothing is shortened, because ids and names are here to be copied.
    if (rows.length > 0) yield `${renderTable(TABLE_COLUMNS, rows, Number.POSITIVE_INFINITY)}\n`;
  };
}

function stallKinds({ stalls }: LoggedRequest): string {
  return stalls.map(({ kind }) => kind).join(' ');
}

function* inPieces(records: LoggedRequest[], render: (record: LoggedRequest) => string): Iterable<string> {
  for (let from = 0; from < records.length; from += ROWS_PER_WRITE) {
    yield records
      .slice(from, from + ROWS_PER_WRITE)
      .map(render)
      .join('');
  }
}
