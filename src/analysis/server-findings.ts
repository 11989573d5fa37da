// Findings from what servers say of themselves: whether slow first tokens waited in their queue, or for their prefill.
import { counted, formatCount, formatDuration } from '../core/format.ts';
import type { Finding } from './finding.ts';
import type { Ledger } from './ledger.ts';
import type { LedgerRow } from './row.ts';
import { percentile, sortedSample } from './statistics.ts';

const MIN_REQUESTS = 3;
/** Fewer of a server's requests would not show in its p95. */
const MIN_SHARE = 0.05;
const PARTS = ['queue', 'prefill'] as const;
type ServerPart = (typeof PARTS)[number];

const waitOf = (row: LedgerRow): number => row.firstTokenMs ?? row.totalMs ?? 0;

/** One for each server and part. */
export function serverWaits(ledger: Ledger): Finding[] {
  const servers = new Map<string, { requests: number } & Record<ServerPart, LedgerRow[]>>();
  ledger.forEach((row) => {
    const { stage, replica, upstream } = row.names;
    if (stage !== null || upstream === null || row.api === 'other') return;
    const name = replica === null ? `upstream ${upstream}` : `replica ${replica}`;
    const server = servers.get(name) ?? { requests: 0, queue: [], prefill: [] };
    servers.set(name, server);
    server.requests++;
    if (row.serverPart !== null) server[row.serverPart].push(row);
  });
  return [...servers].flatMap(([name, server]) =>
    PARTS.flatMap((part): Finding[] => {
      const rows = server[part];
      if (rows.length < Math.max(MIN_REQUESTS, MIN_SHARE * server.requests)) return [];
      const medianMs = percentile(sortedSample(rows.map(waitOf)), 0.5);
      const text =
        `On ${name}, ${formatCount(rows.length)} of ${counted(server.requests, 'request')} ${clauseOf(part, rows)}. ` +
        `Their median wait was ${formatDuration(medianMs)}.`;
      return [{ kind: part === 'queue' ? 'serverQueue' : 'prefill', text, requests: rows.length }];
    }),
  );
}

/** A sentence for an incident, if most of its troubled requests waited for the same part of a server. */
export function serverSentence(troubled: readonly LedgerRow[]): string | null {
  for (const part of PARTS) {
    const rows = troubled.filter((row) => row.serverPart === part);
    if (rows.length > troubled.length / 2)
      return `${formatCount(rows.length)} of them ${clauseOf(part, rows)}.`;
  }
  return null;
}

function clauseOf(part: ServerPart, rows: readonly LedgerRow[]): string {
  const waited = rows.some((row) => row.serverPartIsInferred) ? 'probably waited' : 'waited';
  if (part === 'prefill') {
    const tokens = percentile(sortedSample(rows.map((row) => row.inputTokens)), 0.5);
    const size = tokens === null ? '' : `, of ${counted(Math.round(tokens), 'token')} at the median`;
    return `${waited} mostly for the server to read their prompts (prefill)${size}`;
  }
  const most = rows.reduce((peak, row) => Math.max(peak, row.serverWaiting ?? 0), 0);
  return `${waited} mostly in the server's queue${most > 0 ? `, which held up to ${counted(most, 'request')}` : ''}`;
}
