import { expect, test } from 'vitest';
import { closedSchedule, requestsToSend, steadyRate } from '../../src/sweep/closed-loop.ts';
import { runLoop } from '../../src/sweep/loop.ts';
import { fakeClock } from '../support/fake-clock.ts';
import { limitConcurrency } from '../support/slots.ts';

/** Runs a loop on the fake clock. `serve` is given a sleep, the request's number and the count of open requests. */
async function run(size, serve, stopAtMs = Number.POSITIVE_INFINITY) {
  const clock = fakeClock();
  const stop = new AbortController();
  const stopped = new Promise((resolve) => stop.signal.addEventListener('abort', () => resolve(null)));
  clock.after(stopAtMs, () => stop.abort());
  const sleep = (ms) => new Promise((resolve) => clock.after(ms, resolve));
  const company = [];
  let open = 0;
  let sent = 0;
  async function send({ measured }) {
    open++;
    const result = await Promise.race([serve(sleep, sent++, () => open), stopped]);
    if (measured) company.push(open);
    open--;
    return result;
  }
  let laps = null;
  const schedule = closedSchedule(size, clock);
  void runLoop({ schedule, maxInFlight: size.concurrency, clock, signal: stop.signal, send }).then(
    (result) => {
      laps = result;
    },
  );
  while (laps === null) {
    await new Promise(setImmediate);
    clock.advance(10);
  }
  return { laps, company, rate: steadyRate(laps, size, Number) };
}

const takes100Ms = (sleep) => sleep(100).then(() => true);

test.each([
  [1, 5],
  [8, 8],
  [8, 12],
  [20, 75],
  [8, 3],
])('%i at once over %i requests: a part-filled last round does not move the throughput', async (c, n) => {
  const { laps, rate } = await run({ concurrency: c, requests: n }, takes100Ms);
  expect(rate).toBeCloseTo(c * 10);
  expect(laps).toHaveLength(requestsToSend(c, n));
  expect(laps.filter((lap) => lap.measured)).toHaveLength(n);
});

test('behind four slots, every measured request waits its full turn and throughput is that of the slots', async () => {
  const inSlot = limitConcurrency(4);
  const { laps, rate } = await run({ concurrency: 16, requests: 16 }, (sleep) =>
    inSlot(() => sleep(100).then(() => true)),
  );
  expect(rate).toBeCloseTo(40);
  const waits = laps.filter((lap) => lap.measured).map((lap) => lap.endedAt - lap.startedAt);
  expect(waits).toEqual(Array(16).fill(400));
});

test('a server that is faster when emptier is measured only while it is full', async () => {
  const shared = async (sleep, number, open) => {
    for (let work = number < 5 ? number + 1 : 5; work > 0; work--) await sleep(10 * open());
    return true;
  };
  const { company, rate } = await run({ concurrency: 5, requests: 10 }, shared);
  expect(company).toEqual(Array(10).fill(5));
  expect(rate).toBeGreaterThan(19);
  expect(rate).toBeLessThan(21);
});

test('fast refusals add nothing to the throughput', async () => {
  const twoServed = (sleep, number) =>
    number < 2 ? sleep(1000).then(() => true) : sleep(10).then(() => false);
  expect((await run({ concurrency: 8, requests: 40 }, twoServed)).rate).toBeCloseTo(2);
});

test('a stopped run keeps what had ended, and has a throughput only after the warm-up', async () => {
  const size = { concurrency: 4, requests: 100 };
  const late = await run(size, takes100Ms, 350);
  expect(late.laps.filter((lap) => lap.measured && lap.result)).toHaveLength(8);
  expect(late.rate).toBeCloseTo(40);
  expect((await run(size, takes100Ms, 50)).rate).toBeNull();
});

test('with a duration, it measures the requests that start in it and then cools down', async () => {
  const { laps } = await run({ concurrency: 4, requests: 1000, durationMs: 450 }, takes100Ms);
  expect(laps.filter((lap) => lap.measured)).toHaveLength(20);
  expect(laps).toHaveLength(requestsToSend(4, 20));
});
