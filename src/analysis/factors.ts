// What may set slow requests apart. Each factor sorts the requests into numbered levels.

import { HEADER_PREFIX, HOUR_MS, isHeaderKey, periodName } from './group-keys.ts';
import type { Ledger } from './ledger.ts';
import type { LedgerRow } from './row.ts';
import { countUpTo, percentile, sortedSample } from './statistics.ts';

export interface Factor {
  name: string;
  /** What a sentence calls it, if it is a place in which an incident can be. */
  noun?: string;
  /** What each level stands for. */
  values: (string | number | null)[];
  /** One for each request, in the ledger's order. Level 0 is "unknown", which is never named. */
  levels: Uint16Array;
  /** What to say of each level; null for one that is no cause, such as a cache hit. */
  phrases: (string | null)[];
  /** A phrase covers its level and every higher one. */
  ordered: boolean;
  /** Unknown is a fair comparison for a name ("no app"), but not for a number that was never measured. */
  comparesUnknown: boolean;
}

interface FactorSpec {
  name: string;
  noun?: string;
  kind: 'name' | 'choice' | 'amount';
  read(row: LedgerRow): string | number | null;
  phrase(value: string | number): string | null;
}

function nameSpec(
  name: 'model' | 'responseModel' | 'app' | 'upstream',
  did: string,
  noun?: string,
): FactorSpec {
  return { name, noun, kind: 'name', read: ({ names }) => names[name], phrase: (value) => `${did} ${value}` };
}

const NAME_SPECS: FactorSpec[] = [
  nameSpec('model', 'asked for model', 'model'),
  nameSpec('responseModel', 'were served by model version'),
  nameSpec('app', 'came from app', 'app'),
  nameSpec('upstream', 'went to upstream', 'upstream'),
  {
    name: 'replica',
    noun: 'replica',
    kind: 'choice',
    read: ({ names }) => names.replica,
    phrase: (name) => `went to replica ${name}`,
  },
];

const CIRCUMSTANCE_SPECS: FactorSpec[] = [
  {
    name: 'promptSize',
    kind: 'amount',
    read: (row) => row.inputTokens,
    phrase: (tokens) => `had a prompt of ${tokens} input tokens or more`,
  },
  {
    name: 'outputSize',
    kind: 'amount',
    read: (row) => row.outputTokens,
    phrase: (tokens) => `had an output of ${tokens} tokens or more`,
  },
  {
    name: 'concurrency',
    kind: 'amount',
    read: (row) => row.inFlight,
    phrase: (open) => `ran at a concurrency of ${open} or more in flight`,
  },
  {
    name: 'cacheMiss',
    kind: 'choice',
    read: ({ cachedTokens }) => (cachedTokens === null ? null : Number(cachedTokens === 0)),
    phrase: (missed) => (missed ? 'had a cache miss' : null),
  },
  {
    name: 'newConnection',
    kind: 'choice',
    read: (row) => Number(row.newConnection),
    phrase: (opened) => (opened ? 'opened a new connection' : null),
  },
  {
    name: 'retry',
    kind: 'choice',
    read: (row) => Number(row.retry),
    phrase: (retried) => (retried ? 'were retries' : null),
  },
  {
    name: 'hourOfDay',
    kind: 'choice',
    read: ({ at }) => (at === null ? null : Math.floor(at / HOUR_MS) % 24),
    phrase: (hour) => `began in the hour from ${String(hour).padStart(2, '0')}:00 UTC, whatever the day`,
  },
  {
    name: 'hour',
    kind: 'choice',
    read: ({ at }) => (at === null ? null : Math.floor(at / HOUR_MS)),
    phrase: (hour) => `began in the hour from ${periodName(Number(hour) * HOUR_MS, 'hour')}`,
  },
];

/** Further names count as unknown. */
const MAX_LEVELS = 2000;
/** A header with more values is a count or an id, and names no place. */
const MAX_HEADER_VALUES = 200;
const MAX_SORTED = 50_000;
/** Below every amount, so it gets level 0. */
const UNKNOWN = -1;

/** An amount is cut at these quantiles: finely at the top, where the slowest 5% would sit. */
const CUTS = [...Array.from({ length: 18 }, (_, step) => (step + 1) / 20), 0.92, 0.94, 0.96, 0.98, 0.99];

/** When two factors fit equally well, the earlier one is named. */
export function factorsOf(ledger: Ledger): Factor[] {
  const headerSpecs = ledger.headers.namesWithAtMost(MAX_HEADER_VALUES).map(
    (header): FactorSpec => ({
      name: HEADER_PREFIX + header,
      noun: `header ${header}:`,
      kind: 'name',
      read: (row) => ledger.headers.get(header, row.index),
      phrase: (value) => `had the header ${header}: ${value}`,
    }),
  );
  const columns = [...NAME_SPECS, ...headerSpecs, ...CIRCUMSTANCE_SPECS].map((spec) => ({
    spec,
    values: new Float32Array(ledger.size),
    seen: new Map<string | number, number>(),
  }));
  let index = 0;
  ledger.forEach((row) => {
    for (const { spec, values, seen } of columns) {
      const value = spec.read(row);
      if (spec.kind === 'amount') values[index] = Number(value ?? UNKNOWN);
      else if (value !== null) {
        values[index] = seen.get(value) ?? (seen.size < MAX_LEVELS ? seen.set(value, seen.size + 1).size : 0);
      }
    }
    index++;
  });
  const levelsOf = (name: string): number => columns.find(({ spec }) => spec.name === name)?.seen.size ?? 0;
  // Until an hour of the day comes round again, it says no more than the hour itself.
  const useful = columns.filter(
    ({ spec }) => spec.name !== 'hourOfDay' || levelsOf('hour') > levelsOf(spec.name),
  );
  return useful.map(({ spec, values, seen }) => {
    const { name, noun, kind, phrase } = spec;
    const used = values.subarray(0, index);
    const { levels, names } =
      kind === 'amount' ? cutAmounts(used) : { levels: new Uint16Array(used), names: [...seen.keys()] };
    return {
      name,
      noun,
      values: [null, ...names],
      levels,
      phrases: [null, ...names.map(phrase)],
      ordered: kind === 'amount',
      comparesUnknown: kind === 'name',
    };
  });
}

/** Whether it tells apart the servers behind one upstream, as a replica or a kept header does. */
export function isServerFactor({ name }: Factor): boolean {
  return name === 'replica' || isHeaderKey(name);
}

/** Each level is named by the amount at which it begins. */
function cutAmounts(amounts: Float32Array): { levels: Uint16Array; names: number[] } {
  // Any cuts make a fair test, so an even share of a large log is enough to choose them.
  const stride = Math.ceil(amounts.length / MAX_SORTED) | 1;
  const sorted = sortedSample(amounts.filter((amount, index) => index % stride === 0 && amount !== UNKNOWN));
  const afterCut = CUTS.map((q) => sorted[countUpTo(sorted, percentile(sorted, q) ?? 0)]);
  const names = [...new Set([0, ...afterCut])].filter((least) => least !== undefined);
  return { levels: new Uint16Array(amounts.map((amount) => countUpTo(names, amount))), names };
}
