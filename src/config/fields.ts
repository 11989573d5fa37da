// The building blocks of the schema. Every scalar arrives as text, so `8` and `${SLOTS}` take the same road.
import { z } from 'zod';
import { nearestKey } from './nearest-key.ts';
import { quote } from './problem.ts';
import { mismatch, type ValueKind } from './values.ts';
import { expandVariables } from './variables.ts';

const EMPTY_FORM = { type: 'null' };
const VARIABLE_FORM = { type: 'string', pattern: String.raw`\$\{` };

export type Field<Value> = z.ZodOptional<z.ZodType<Value | undefined>>;

/** One optional value. Variables are filled in after the YAML is parsed, so they can never add structure. */
export function field<Value>(
  env: NodeJS.ProcessEnv,
  kind: ValueKind<Value>,
  description: string,
): Field<Value> {
  const read = (written: unknown, context: z.RefinementCtx): Value | undefined => {
    const refuse = (message: string, lacking = false): undefined =>
      void context.addIssue({ code: 'custom', message, params: { lacking } });
    if (written === null || written === undefined) return undefined;
    if (typeof written !== 'string') return refuse(`expected ${kind.expected}, but got ${describe(written)}`);
    if (written.includes('\ufffd')) return refuse('expected UTF-8 text, so save the file in that encoding');
    if (/^[“”„‘’]/.test(written)) return refuse('expected straight quotes, but got curly ones');
    const expansion = expandVariables(written, env);
    if ('fault' in expansion) return refuse(expansion.fault, expansion.lacking);
    const text = expansion.text.trim();
    if (text === '' && !kind.keepsEmpty) return undefined;
    return kind.read(text) ?? refuse(mismatch(kind, written));
  };
  return z
    .unknown()
    .transform(read)
    .meta({ description, anyOf: [...kind.forms, VARIABLE_FORM, EMPTY_FORM] })
    .optional();
}

/** A mapping that takes only the keys of `shape`. */
export function mapping<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  const known = Object.keys(shape);
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? known.join(' ')
        : `expected keys with values (${known.join(', ')}), but got ${describe(issue.input)}`,
  });
}

/** A mapping whose keys the user chooses. `example` is one entry. */
export function dictionary(
  value: Field<string>,
  example: string,
): z.ZodOptional<z.ZodNullable<z.ZodRecord<z.ZodString, Field<string>>>> {
  return z
    .record(z.string(), value, { error: `expected keys with values, such as { ${example} }` })
    .nullish();
}

export function list<Entry extends z.ZodType>(entry: Entry): z.ZodArray<z.ZodNullable<Entry>> {
  return z.array(entry.nullable(), {
    error: (issue) => `expected a list, each entry starting with "- ", but got ${describe(issue.input)}`,
  });
}

/** The message for a key that `mapping` did not know. `known` is the message that it left in the issue. */
export function unknownKey(key: string, known: string): { text: string; meant?: string } {
  const keys = known.split(' ');
  const nearest = nearestKey(key, keys);
  if (nearest.close) return { text: `unknown key; did you mean "${nearest.key}"?`, meant: nearest.key };
  return { text: `unknown key; the nearest is "${nearest.key}", and the keys here are ${keys.join(', ')}` };
}

function describe(value: unknown): string {
  if (typeof value === 'string') return quote(value);
  return Array.isArray(value) ? 'a list' : 'keys with values';
}

/** One value, or a list of them. */
export function oneOrList<Value>(
  env: NodeJS.ProcessEnv,
  kind: ValueKind<Value>,
  description: string,
): z.ZodOptional<z.ZodType<Value | (Value | null | undefined)[] | undefined>> {
  const one = field(env, kind, description);
  return z
    .union([list(one), one])
    .optional()
    .describe(description);
}

/** The values of a `oneOrList` field. */
export function valuesOf(given: string | (string | null | undefined)[] | undefined): string[] {
  return [given].flat().filter((value) => typeof value === 'string');
}
