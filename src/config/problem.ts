import { printable } from '../core/text.ts';

export type Path = readonly PropertyKey[];

/** One fault in a config file. `text` completes the sentence that starts with the key. */
export interface Problem {
  path: Path;
  text: string;
  /** Only where `path` alone does not tell it. */
  line?: number;
  /** Nothing is wrong with what is written, but a value is lacking. It matters only if the value is used. */
  lacking?: boolean;
}

/** Short, and with none of the marks of a URL, its credentials or its query. */
const SAFE_TO_SHOW = /^(?!.*\/\/)[^@?=]{0,32}$/s;

/** The user's own text for a message, unless it could hold a secret. */
export function quote(text: string): string {
  return SAFE_TO_SHOW.test(text) ? `"${printable(text)}"` : 'other text (not shown, as it may hold a secret)';
}

/** `budgets[0].stall.gap` */
export function formatPath(path: Path): string {
  const steps = path.map((step) => {
    if (typeof step === 'number') return `[${step}]`;
    return SAFE_TO_SHOW.test(String(step)) ? `.${printable(String(step))}` : '.(hidden)';
  });
  return steps.join('').replace(/^\./, '');
}
