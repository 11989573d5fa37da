import fc from 'fast-check';
import { expect, test } from 'vitest';
import { EncodedText } from '../../src/core/encoded-text.ts';
import { ByteCollector } from '../../src/protocols/wire/byte-collector.ts';
import { JsonReader } from '../../src/protocols/wire/json-reader.ts';
import { BUILT, ENCODED, HOLLOW, JsonShape, LAZY } from '../../src/protocols/wire/json-shape.ts';
import { REPLY_PLAN } from '../../src/protocols/wire/reply-shape.ts';
import { chunksOf } from '../support/decoding.ts';

const BATCHED = new JsonShape('batched', {}, LAZY);
const RUNS = { seed: 3, numRuns: 600 };
const readerOf = (shape) => new JsonReader({ shape, values: 1e6, bytes: 1e9, parseAtOnceBytes: 0 });

function read(text, size, reader) {
  for (const chunk of chunksOf(text, size)) reader.push(chunk);
  return reader.take();
}

function parse(text) {
  try {
    const value = JSON.parse(Buffer.from(text), (key, member) => (key === '__proto__' ? undefined : member));
    return typeof value === 'object' && value !== null ? value : undefined;
  } catch {
    return undefined;
  }
}

/** The value with all that was left encoded parsed in full. */
function expand(value) {
  if (value instanceof EncodedText)
    return value.form === 'string' ? value.decode() : parse(value.bytes.subarray(value.start, value.end));
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(expand);
  return Object.fromEntries(Object.entries(value).map(([name, member]) => [name, expand(member)]));
}

const escapeAll = (text) =>
  text.replace(/[^\n -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
const stringUnit = fc.constantFrom(...'a"\\/u0\n{]é😀', 'plain words '.repeat(16));
const values = fc.jsonValue({ stringUnit });
const written = (arbitrary) =>
  fc
    .tuple(arbitrary, fc.nat(2), fc.boolean())
    .map(([value, indent, escaped]) => (escaped ? escapeAll : String)(JSON.stringify(value, null, indent)));
const documents = written(fc.array(values, { maxLength: 3 }));
const sizes = fc.oneof(fc.integer({ min: 1, max: 40 }), fc.integer({ min: 100, max: 3000 }));
const holds = (...args) => fc.assert(fc.property(...args), RUNS);

test('the scanner gives what JSON.parse gives, wherever the bytes are cut', () => {
  holds(
    documents,
    sizes,
    (text, size) => void expect(read(text, size, readerOf(BUILT)).value).toEqual(parse(text)),
  );
});

test('the scanner refuses exactly what JSON.parse refuses', () => {
  const edits = fc.tuple(fc.nat(), fc.nat(1), fc.constantFrom('', ...'{}[]",:\\u0-e \nx'));
  holds(documents, edits, sizes, (valid, [where, removed, inserted], size) => {
    const at = where % valid.length;
    const text = valid.slice(0, at) + inserted + valid.slice(at + removed);
    expect(read(text, size, readerOf(BUILT)).value).toEqual(parse(text));
  });
});

test.each([
  ['strings', LAZY],
  ['structures', new JsonShape('lazy', {}, ENCODED)],
])('%s that are left encoded hold what JSON.parse gives', (_, shape) => {
  holds(documents, sizes, (text, size) => {
    expect(expand(read(text, size, readerOf(shape)).value)).toEqual(parse(text));
  });
});

test('a hollow member keeps its type, and changes no other', () => {
  const shape = new JsonShape('built', { bulk: HOLLOW }, BUILT);
  holds(written(fc.record({ before: values, bulk: values, after: values })), sizes, (text, size) => {
    const { bulk, ...others } = read(text, size, readerOf(shape)).value;
    const { bulk: whole, ...expected } = parse(text);
    expect(others).toEqual(expected);
    if (typeof whole === 'string') expect(bulk).toBe(whole.slice(0, 256));
    else if (Array.isArray(whole)) expect(bulk).toEqual(whole.length > 0 ? [null] : []);
    else expect(bulk).toEqual(typeof whole === 'object' && whole ? {} : whole);
  });
});

test('whatever stands between long runs of numbers, their end is found', () => {
  const shape = new JsonShape('built', { bulk: ENCODED }, BUILT);
  const run = fc.oneof(fc.nat(200), fc.nat(6000)).map((length) => Array(length).fill(-0.0125));
  const vector = fc.tuple(run, values, run).map(([head, odd, tail]) => [...head, odd, ...tail]);
  const bodies = written(fc.record({ bulk: fc.array(vector, { maxLength: 2 }), after: values }));
  const property = fc.property(bodies, fc.integer({ min: 600, max: 100_000 }), (text, size) => {
    // Only blanks can make a long run that ends in a brace.
    const { value } = read(text.replaceAll('}', `${' '.repeat(600)}}`), size, readerOf(shape));
    expect(JSON.stringify(expand(value))).toBe(JSON.stringify(parse(text)));
  });
  fc.assert(property, { ...RUNS, numRuns: 200 });
});

test('the batches of a list add up to the list', () => {
  const shape = new JsonShape('lazy', { outer: new JsonShape('lazy', { items: BATCHED }, LAZY) }, LAZY);
  const bodies = fc.record({
    outer: fc.record({ items: fc.array(values, { maxLength: 5 }) }),
    after: values,
  });
  holds(written(bodies), sizes, (text, size) => {
    const reader = readerOf(shape);
    const items = chunksOf(text, size).flatMap((chunk) => {
      reader.push(chunk);
      return reader.takeBatch()?.outer.items ?? [];
    });
    const { value } = reader.take();
    expect(value.outer.items).toEqual([]);
    expect(expand({ ...value, outer: { items } })).toEqual(parse(text));
  });
});

test("skimming, from any byte on, still finds the root's own short values", () => {
  const bodies = fc.record({
    first: fc.integer(),
    bulk: values,
    model: fc.constant('é/m'),
    more: values,
    last: fc.boolean(),
  });
  holds(written(bodies), fc.nat(), sizes, (text, where, size) => {
    const bytes = Buffer.from(text);
    const reader = readerOf(new JsonShape('lazy', { bulk: BATCHED, more: ENCODED }, LAZY));
    reader.push(bytes, 0, where % bytes.length);
    reader.skim();
    const { first, model, last } = parse(text);
    expect(read(bytes.subarray(where % bytes.length), size, reader).value).toMatchObject({
      first,
      model,
      last,
    });
  });
});

test('of a huge text the same evenly spaced blocks are kept, wherever it was cut', () => {
  const blocks = Buffer.concat(Array.from({ length: 50 }, (_, index) => Buffer.alloc(4096, index)));
  for (const size of [1000, 4096, 65_536, blocks.length]) {
    const collector = new ByteCollector(8 * 4096, true);
    for (const chunk of chunksOf(blocks, size)) collector.add(chunk, 0, chunk.length);
    const kept = chunksOf(collector.bytes.subarray(0, collector.kept), 4096).map((block) => [
      ...new Set(block),
    ]);
    expect(kept).toEqual([[0], [8], [16], [24], [32], [40], [48]]);
  }
});

test.each([
  ['a string', () => `"${'x\\"'.repeat(1e6)}"`],
  ['empty objects', () => `[${'{},'.repeat(1e6)}{}]`],
  ['numbers', () => `[${'-0.125,'.repeat(5e5)}1]`],
  ['keys', () => `{${Array.from({ length: 2e5 }, (_, n) => `"k${n}":"}"`)}}`],
  ['nesting', () => '['.repeat(1e6) + ']'.repeat(1e6)],
])('usage is found after megabytes of %s, of which a bounded part is kept', (_, huge) => {
  const text = `{"response":{"output":${huge()},"usage":{"details":{"n":7}}},"type":"done"}`;
  const { value, trimmed } = read(text, 50_001, new JsonReader(REPLY_PLAN));

  expect(trimmed).toBe(true);
  expect(value.type).toBe('done');
  expect(value.response.usage).toEqual({ details: { n: 7 } });
  expect(JSON.stringify(value).length).toBeLessThan(2 * REPLY_PLAN.bytes);
});

test('a member named __proto__ changes no prototype', () => {
  expect(read('{"__proto__":{"model":"m"}}', 9, readerOf(BUILT)).value.model).toBeUndefined();
});

test('a malformed large document does not spoil the next', () => {
  const reader = new JsonReader(REPLY_PLAN);
  expect(read(`{"a" "${'x'.repeat(1e5)}"}`, 9999, reader).value).toBeUndefined();
  expect(read('{"a":1}', 2, reader).value).toEqual({ a: 1 });
});
