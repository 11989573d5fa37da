import type { z } from 'zod';
import { UserError } from '../core/errors.ts';
import { printable } from '../core/text.ts';
import { findConflicts } from './conflicts.ts';
import { unknownKey } from './fields.ts';
import { formatPath, type Path, type Problem } from './problem.ts';
import { type ConfigFile, configSchema } from './schema.ts';
import { readYaml } from './yaml-source.ts';

/** Whether the caller has no use for the value at `path`, so that it may be lacking. */
export type IsUnused = (path: Path, config: ConfigFile) => boolean;

/** `meant` is the key that an unknown one was probably meant to be. */
type Refusal = Problem & { meant?: string };

/** A file that is no config at all must not flood the terminal. */
const MAX_ERRORS_SHOWN = 100;

/** Reads and checks a config file, and throws one error that lists all that is wrong with it. */
export function readConfigFile(file: string, env: NodeJS.ProcessEnv, isUnused: IsUnused): ConfigFile {
  const source = readYaml(file);
  const schema = configSchema(env);
  const tree = source.tree ?? {};
  // Top-level `x-` keys hold anchors, as in a Compose file.
  for (const key of Object.keys(tree)) if (key.startsWith('x-')) remove(tree, [key]);
  const refusals = schema.safeParse(tree).error?.issues.flatMap(refusalsOf) ?? [];
  // What is left without the refused values still shows its conflicts, so one run finds everything.
  for (const { path } of refusals) remove(tree, path);
  const config = refusals.some(({ path }) => path.length === 0) ? {} : schema.parse(tree);
  const refused = refusals.map(({ path, meant }) => (meant ? [...path.slice(0, -1), meant] : path));
  const isRefused = (wanted: Path): boolean =>
    refused.some((path) => path.slice(0, wanted.length).every((step, index) => step === wanted[index]));

  const errors = [...refusals, ...findConflicts(config, isRefused), ...source.repeatedKeys].filter(
    ({ path, lacking }) => !(lacking && isUnused(path, config)),
  );
  if (errors.length === 0) return config;

  const lines = errors
    .slice(0, MAX_ERRORS_SHOWN)
    .map((problem) => ({ ...problem, line: problem.line ?? source.lineOf(problem.path) }))
    .sort((a, b) => a.line - b.line)
    .map(({ line, path, text }) => {
      const sentence = text.endsWith('?') ? text : `${text}.`;
      return [`${printable(file)}:${line}`, formatPath(path), sentence].filter(Boolean).join(': ');
    });
  if (errors.length > lines.length) lines.push(`… and ${errors.length - lines.length} more.`);
  if (errors.length > 1) lines.unshift(`the config has ${errors.length} errors:`);
  throw new UserError(lines.join('\n'));
}

function refusalsOf(issue: z.core.$ZodIssue): Refusal[] {
  const { path, message } = issue;
  if (issue.code === 'unrecognized_keys') {
    return issue.keys.map((key) => ({ path: [...path, key], ...unknownKey(key, message) }));
  }
  if (issue.code === 'invalid_union') {
    // The user meant the first form whose shape fits.
    const meant = issue.errors.find((form) => !form.some(({ code }) => code === 'invalid_type')) ?? [];
    return meant.flatMap((inner) => refusalsOf({ ...inner, path: [...path, ...inner.path] }));
  }
  return [{ path, text: message, lacking: issue.code === 'custom' && issue.params?.lacking === true }];
}

/** Takes the value at `path` out of `tree`. A list keeps its numbering. */
function remove(tree: unknown, [step, ...rest]: Path): void {
  if (step === undefined || typeof tree !== 'object' || tree === null) return;
  if (rest.length > 0) remove(Reflect.get(tree, step), rest);
  else if (Array.isArray(tree)) Reflect.set(tree, step, null);
  else Reflect.deleteProperty(tree, step);
}
