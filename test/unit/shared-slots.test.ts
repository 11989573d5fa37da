// What an instance may hold of a cap of 8 while a look at the database is late.
import { setImmediate as turn } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { SharedSlots } from '../../src/database/shared-slots.ts';
import { fakeClock } from '../support/fake-clock.ts';

/** We hold 2, and two others 2 and 3. The first look is answered, and no later one. */
async function afterOneLook({ othersWaitMs = null } = {}) {
  const clock = fakeClock();
  const notices = [];
  const others = [2, 3].map((taken) => ({
    instance: `holds ${taken}`,
    upstreams: { gpu: { taken: { a: taken }, longestWaitMs: othersWaitMs } },
    ageMs: 0,
    hasLooked: true,
  }));
  let looks = 0;
  const database = { transaction: (work) => (looks++ ? new Promise(() => {}) : work(async () => others)) };
  const replica = { name: 'a', load: { slotsTaken: 2 } };
  const load = { replicas: { all: [replica] }, slots: { depth: 0, longestWaitMs: null, admitWaiting() {} } };
  const routes = () => [{ upstream: { name: 'gpu', maxConcurrent: 8 }, load }];
  const slots = new SharedSlots({ database, instance: 'we', clock, routes, notice: (n) => notices.push(n) });
  await slots.start();
  const cap = slots.capOf('gpu');
  cap.whenOpen(() => {});
  await turn();
  return { clock, notices, limit: () => cap.limitOf(replica, 8) };
}

test('takes its share after 80 ms, and says so once', async () => {
  const { clock, notices, limit } = await afterOneLook();
  clock.advance(79);
  expect([limit(), notices]).toEqual([0, []]);
  clock.advance(1);
  expect(limit()).toBe(3);
  clock.advance(2000);
  expect(notices).toEqual([expect.stringContaining('keeps to its share of maxConcurrent')]);
});

test('does not blame the database for the time in which it was busy itself', async () => {
  const { clock, notices, limit } = await afterOneLook();
  clock.freeze(5000);
  clock.advance(10);
  expect([limit(), notices]).toEqual([0, []]);
});

test('while others queue, reuses its own slots and leaves the free one, until it is an outage', async () => {
  const { clock, limit } = await afterOneLook({ othersWaitMs: 0 });
  clock.advance(2999);
  expect(limit()).toBe(2);
  clock.advance(1);
  expect(limit()).toBe(3);
});
