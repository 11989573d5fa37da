// Sends what the log folder holds and the database lacks. Each instance's lines are sent in order,
// so the highest `seq` in the database says how far it got, and nothing else has to be remembered.
import { open } from 'node:fs/promises';
import { UserError } from '../core/errors.ts';
import type { LogLine } from '../core/record.ts';
import { errorCode } from '../core/text.ts';
import { oldestFirst } from '../log/tidy.ts';
import { OUT_OF_DESCRIPTORS } from '../proxy/descriptors.ts';
import type { Database } from './database.ts';
import { BATCH_LINES, insertLines } from './rows.ts';

/** Holds a whole line, also before a torn one. */
const TAIL_BYTES = 64 * 1024;

type NumberedLine = LogLine & { instance: string; seq: number };

interface Backlog {
  dir: string;
  /** Files that were last written before this are left alone. */
  sinceEpochMs: number;
  isWanted(instance: string): boolean;
}

export async function sendBacklog(
  database: Database,
  { dir, sinceEpochMs, isWanted }: Backlog,
): Promise<void> {
  const files = await oldestFirst(dir).catch(passOver);
  const paths = (files ?? []).filter(({ mtimeMs }) => mtimeMs >= sinceEpochMs).map(({ path }) => path);
  for (const path of paths.sort()) await sendFile(database, path, isWanted).catch(passOver);
}

/** A file that is gone, or is another user's, must not hold up the rest. A fault that passes is tried again. */
function passOver(error: unknown): undefined {
  if (error instanceof UserError || OUT_OF_DESCRIPTORS.includes(errorCode(error))) throw error;
}

async function sendFile(database: Database, path: string, isWanted: Backlog['isWanted']): Promise<void> {
  const file = await open(path);
  try {
    const position = Math.max(0, (await file.stat()).size - TAIL_BYTES);
    const { buffer, bytesRead } = await file.read({ buffer: Buffer.alloc(TAIL_BYTES), position });
    const last = numberedLine(buffer.toString('utf8', 0, bytesRead).split('\n').findLast(numberedLine) ?? '');
    if (last === null || !isWanted(last.instance)) return;
    const [row] = await database.query<{ sent: number | null }>(
      'select max(seq)::float8 as sent from tailspan_records where instance = $1',
      [last.instance],
    );
    const sent = row?.sent ?? 0;
    if (last.seq <= sent) return;

    const batch: LogLine[] = [];
    for await (const text of file.readLines({ start: 0, autoClose: false })) {
      const line = numberedLine(text);
      if (line !== null && line.seq > sent) batch.push(line);
      if (batch.length === BATCH_LINES) await insertLines(database, batch.splice(0));
    }
    await insertLines(database, batch);
  } finally {
    await file.close();
  }
}

/** Null for a damaged line, and for one that was written with no database set. */
function numberedLine(text: string): NumberedLine | null {
  try {
    const line = JSON.parse(text);
    const { type, at, totalMs, instance, seq } = line;
    const hasTimes = new Date(at).toISOString() === at && Number.isFinite(totalMs ?? 0);
    const hasKey = typeof instance === 'string' && Number.isSafeInteger(seq);
    return typeof type === 'string' && hasTimes && hasKey ? line : null;
  } catch {
    return null;
  }
}
