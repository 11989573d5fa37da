import { z } from 'zod';
import type { Baseline } from '../analysis/baseline.ts';
import { GROUP_KEYS, HEADER_PREFIX, isHeaderKey } from '../analysis/group-keys.ts';
import { REPORT_VERSION } from '../analysis/report.ts';
import { METHODS } from '../analysis/statistics.ts';
import { NOT_TEXT } from '../core/encoding.ts';
import { UserError } from '../core/errors.ts';
import { MEASURES } from '../core/settings.ts';
import { printable } from '../core/text.ts';
import { textOf } from '../log/file-text.ts';
import { unreadable } from '../log/log-files.ts';

const MAX_LENGTH = 64 * 1024 * 1024;

const count = z.int().nonnegative();
const time = z.number().nonnegative().nullable().default(null);
const summary = z.object({ n: count, p50: time, p95: time, p99: time, max: time });

/** Only what a comparison needs. Other fields are ignored, so that any release's report opens. */
const savedReport = z.object({
  v: z.int().positive(),
  method: z.enum(METHODS).default('rank'),
  groups: z.array(
    z.object({
      key: z.partialRecord(
        z.union([z.enum(GROUP_KEYS), z.templateLiteral([HEADER_PREFIX, z.string()])]),
        z.union([z.string(), z.number(), z.null()]),
      ),
      outcomes: z.record(z.string(), count).default({}),
      cachedShare: z.number().min(0).max(1).nullish(),
      measures: z.object(Object.fromEntries(MEASURES.map((measure) => [measure, summary.nullish()]))),
    }),
  ),
});

/** Opens the output of `report --json` as a baseline. */
export async function readBaseline(path: string): Promise<Baseline> {
  const refuse = (reason: string): UserError =>
    new UserError(printable(`--baseline: ${path} ${reason}. Save one with: tailspan report --json > FILE`));
  let text = '';
  try {
    for await (const piece of textOf(path)) {
      text += piece;
      if (text.length > MAX_LENGTH) throw refuse('is too large to be a saved report');
    }
  } catch (error) {
    throw error instanceof UserError ? error : unreadable(path, error);
  }
  if (text.includes('\0')) throw refuse(NOT_TEXT);
  let json: unknown;
  try {
    json = JSON.parse(text.trim());
  } catch (error) {
    const cause = error instanceof Error ? error.message.replace(/\s+/g, ' ') : 'unreadable';
    throw refuse(text.trim() === '' ? 'is empty' : `is not one JSON document (${cause})`);
  }
  const { data, error } = savedReport.safeParse(json);
  if (!data) {
    const [issue] = error.issues;
    throw refuse(`is not a saved report (${issue?.path.join('.') || 'top level'}: ${issue?.message})`);
  }
  if (data.v > REPORT_VERSION) throw refuse(`has format ${data.v}, from a newer release of tailspan`);
  const names = new Set(data.groups.flatMap(({ key }) => Object.keys(key)));
  const by = [...GROUP_KEYS.filter((name) => names.has(name)), ...[...names].filter(isHeaderKey)];
  return { method: data.method, by, groups: data.groups };
}
