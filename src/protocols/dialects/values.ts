// Traffic can hold any type anywhere. These give an empty value for the wrong one, so dialects need no checks.
import { EncodedText } from '../../core/encoded-text.ts';

export type Fields = Readonly<Record<string, unknown>>;

const NO_FIELDS: Fields = Object.freeze({});
const NO_ITEMS: readonly unknown[] = Object.freeze([]);

export function isFields(value: unknown): value is Fields {
  return (
    typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof EncodedText)
  );
}

export function fields(value: unknown): Fields {
  return isFields(value) ? value : NO_FIELDS;
}

export function list(value: unknown): readonly unknown[] {
  return Array.isArray(value) ? value : NO_ITEMS;
}

/** For members that hold either one item or a list of them. */
export function oneOrMany(value: unknown): readonly unknown[] {
  if (Array.isArray(value)) return value;
  return value === undefined || value === null ? NO_ITEMS : [value];
}

export function text(value: unknown): string {
  return typeof value === 'string' ? value : '';
}

/** Far above any real count, and low enough that sums stay exact. */
const MAX_COUNT = 1e12;

export function count(value: unknown): number | null {
  return typeof value === 'number' && value >= 0 && value <= MAX_COUNT ? Math.abs(Math.round(value)) : null;
}

/** A year. A server that claims more has sent an instant, or another unit. */
const MAX_DURATION_MS = 3.2e10;

/** A duration in milliseconds, from one whose unit is `unitMs` long. */
export function durationMs(value: unknown, unitMs = 1): number | null {
  return typeof value === 'number' && value >= 0 && value * unitMs <= MAX_DURATION_MS ? value * unitMs : null;
}

/** Null only when every part is. */
export function sum(...parts: (number | null)[]): number | null {
  return parts.reduce((total, part) => (part === null ? total : (total ?? 0) + part), null);
}
