import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fisherTail, rankTail } from '../../src/analysis/significance.ts';
import { cdfPoints, sortedSample, summarize } from '../../src/analysis/statistics.ts';

test('a summary sorts by value and uses the sample deviation', () => {
  expect(summarize([100, 9, 20, 3])).toEqual({
    n: 4,
    avg: 33,
    p50: 20,
    p95: 100,
    p99: 100,
    max: 100,
    cv: 1.370242,
  });
  expect(summarize([100, 9, 20, 3], 'linear')).toMatchObject({ p50: 14.5, p95: 88, p99: 97.6 });
});

test('what is unknown is null, and what is no number is left out', () => {
  expect(summarize([])).toEqual({ n: 0, avg: null, p50: null, p95: null, p99: null, max: null, cv: null });
  expect(summarize([5, Number.NaN, Infinity])).toMatchObject({ n: 1, avg: 5, p99: 5, cv: null });
  expect(summarize([0, 0]).cv).toBeNull();
});

test('a rank percentile is the sample at floor(n * q), in exact arithmetic', () => {
  const samples = fc.array(fc.nat(1e6), { minLength: 1, maxLength: 400, size: 'max' });
  const property = fc.property(samples, (values) => {
    const sorted = values.toSorted((a, b) => a - b);
    const at = (percent) => sorted[Number((BigInt(sorted.length) * percent) / 100n)];
    expect(summarize(values)).toMatchObject({ p50: at(50n), p95: at(95n), p99: at(99n) });
  });
  fc.assert(property, { seed: 1 });
});

test('the points of a distribution are few and reach the maximum', () => {
  const points = cdfPoints(sortedSample(Array.from({ length: 100_000 }, (_, index) => index)));
  expect(points.length).toBeLessThan(300);
  expect(points.at(-1)).toEqual([99_999, 1]);
});

test('the tests give their textbook values', () => {
  expect(fisherTail(4, 4, 0, 4)).toBeCloseTo(1 / 70, 5);
  expect(fisherTail(3, 4, 1, 4)).toBeCloseTo(17 / 70, 4);
  // U = 25 of 25 gives z = 2.611.
  expect(rankTail(sortedSample([6, 7, 8, 9, 10]), sortedSample([1, 2, 3, 4, 5]))).toBeCloseTo(0.00451, 4);
  expect(rankTail(sortedSample([1, 1, 1]), sortedSample([1, 1, 1]))).toBe(1);
});
