// What may set troubled requests apart. Each factor sorts the requests into numbered levels.
import { HEADER_PREFIX } from './group-keys.ts';
import type { Ledger } from './ledger.ts';
import type { LedgerRow } from './row.ts';
import { percentile, sortedSample } from './statistics.ts';

/** Further names count as unknown. */
const MAX_LEVELS = 2000;
/** A header with more values is a count or an id, and names no place. */
const MAX_HEADER_VALUES = 200;

interface FactorSpec {
  name: string;
  /** What a sentence calls it, if it is a place in which an incident can be. */
  noun?: string;
  read(row: LedgerRow): string | boolean | null;
  /** What its requests did. Null for a value that is no cause, such as a connection that was already open. */
  phrase(value: string | boolean): string | null;
}

export interface Factor extends FactorSpec {
  /** What each level stands for. */
  values: (string | boolean | null)[];
  /** One for each request, in the ledger's order. Level 0 is "unknown", which is never named. */
  levels: Uint16Array;
}

/** Those that have a value in this log. When two fit equally well, the earlier one is named. */
export function factorsOf(ledger: Ledger): Factor[] {
  const inFlight: (number | null)[] = [];
  ledger.forEach((row) => void inFlight.push(row.inFlight));
  const busyAbove = percentile(sortedSample(inFlight), 0.75) ?? 0;
  const specs: FactorSpec[] = [
    ...(['upstream', 'replica', 'model', 'app'] as const).map(placeSpec),
    ...ledger.headers.namesWithAtMost(MAX_HEADER_VALUES).map((header) => headerSpec(ledger, header)),
    {
      name: 'responseModel',
      read: ({ names }) => names.responseModel,
      phrase: (version) => `were served by model version ${version}`,
    },
    {
      name: 'concurrency',
      read: (row) => (row.inFlight === null ? null : row.inFlight > busyAbove),
      phrase: (busy) => (busy ? `began with over ${busyAbove} in flight` : null),
    },
    {
      name: 'newConnection',
      read: (row) => row.newConnection,
      phrase: (opened) => (opened ? 'opened a new connection' : null),
    },
  ];
  return specs.map((spec) => withLevels(ledger, spec)).filter(({ values }) => values.length > 1);
}

function placeSpec(name: 'upstream' | 'replica' | 'model' | 'app'): FactorSpec {
  return {
    name,
    noun: name,
    read: ({ names }) => names[name],
    phrase: (value) => `went to ${name} ${value}`,
  };
}

function headerSpec(ledger: Ledger, header: string): FactorSpec {
  return {
    name: HEADER_PREFIX + header,
    noun: `header ${header}:`,
    read: (row) => ledger.headers.get(header, row.index),
    phrase: (value) => `had the header ${header}: ${value}`,
  };
}

function withLevels(ledger: Ledger, spec: FactorSpec): Factor {
  const levels = new Uint16Array(ledger.size);
  const seen = new Map<string | boolean | null, number>([[null, 0]]);
  ledger.forEach((row, place) => {
    const value = spec.read(row);
    if (!seen.has(value) && seen.size <= MAX_LEVELS) seen.set(value, seen.size);
    levels[place] = seen.get(value) ?? 0;
  });
  return { ...spec, levels, values: [...seen.keys()] };
}
