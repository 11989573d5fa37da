import { expect, test } from 'vitest';
import { summarize } from '../../src/analysis/statistics.ts';
import { seededRandom } from '../../src/core/random.ts';
import { runLoop } from '../../src/sweep/loop.ts';
import { arrivalsToSend, poissonSchedule, servingMs } from '../../src/sweep/open-loop.ts';
import { fakeClock } from '../support/fake-clock.ts';

/** Five requests, due 100 ms apart, that take a second each. */
async function run(maxInFlight, stopAtMs = 1e9) {
  const clock = fakeClock();
  const beganAt = clock.now();
  const stop = new AbortController();
  clock.after(stopAtMs, () => stop.abort());
  const departures = [];
  const send = ({ inFlight, heldBack }) => {
    departures.push([clock.now() - beganAt, inFlight, heldBack]);
    return new Promise((resolve) => clock.after(1000, () => resolve(true)));
  };
  const schedule = [0, 100, 200, 300, 400].map((dueMs) => ({ dueMs, measured: true }));
  let sent = null;
  void runLoop({ schedule, maxInFlight, clock, signal: stop.signal, send }).then((result) => {
    sent = result;
  });
  while (sent === null) {
    await new Promise(setImmediate);
    clock.advance(50);
  }
  return { departures, tookMs: sent.map(({ startedAt, endedAt }) => endedAt - startedAt) };
}

test('arrivals have the exact mean rate, and the exponential gaps of a Poisson process', () => {
  const schedule = poissonSchedule(50, 5000, seededRandom(1));
  expect(schedule).toHaveLength(arrivalsToSend(5000));
  const dues = schedule.filter(({ measured }) => measured).map(({ dueMs }) => dueMs);
  const gaps = summarize(dues.slice(1).map((dueMs, index) => dueMs - dues[index]));
  expect(gaps.n).toBe(4999);
  expect(gaps.avg).toBeCloseTo(20, 1);
  expect(gaps.cv).toBeCloseTo(1, 1);
  expect(gaps.p50 / 20).toBeCloseTo(Math.LN2, 1);
});

test('a slow server does not slow the arrivals', async () => {
  const { departures } = await run(10);
  expect(departures).toEqual([0, 1, 2, 3, 4].map((index) => [100 * index, index + 1, false]));
});

test('at the bound a request waits, and its wait counts from when it was due', async () => {
  const { departures, tookMs } = await run(2);
  expect(departures.map(([atMs]) => atMs)).toEqual([0, 100, 1000, 1100, 2000]);
  expect(departures.map(([, , heldBack]) => heldBack)).toEqual([false, false, true, true, true]);
  expect(tookMs).toEqual([1000, 1000, 1800, 1800, 2600]);
});

test('a stopped loop sends no more', async () => {
  expect((await run(10, 150)).departures).toHaveLength(2);
});

const random = seededRandom(2);
test.each([
  ['keeps up', () => 300, 10],
  ['keeps up but for a straggler', (index) => (index === 98 ? 60_000 : 300), 10],
  ['keeps up with times that vary widely', () => 20_000 * random(), 10],
  ['serves four a second', (index) => 250 * (index + 1) - 100 * index, 4],
])('the throughput of a server that is sent ten a second and %s', (_, tookMs, expected) => {
  const served = Array.from({ length: 100 }, (_, index) => ({
    startedAt: 100 * index,
    endedAt: 100 * index + tookMs(index),
  }));
  expect(100_000 / servingMs(served, 10_000)).toBeCloseTo(expected, 1);
});

test.each([
  ['queues it and serves five a second, in any order', (index) => 200 * ((index * 37) % 100), 5],
  ['starts on all of it at once, and ends over 20 s', () => 300, 1000],
])('the throughput of a server that is sent a burst of a thousand a second and %s', (_, waitMs, expected) => {
  const served = Array.from({ length: 100 }, (_, index) => ({
    startedAt: index,
    endedAt: index + 400 + 200 * ((index * 37) % 100),
    result: { firstTokenMs: waitMs(index) },
  }));
  expect(100_000 / servingMs(served, 100)).toBeCloseTo(expected, 0);
});
