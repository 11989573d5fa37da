import { expect, test } from 'vitest';
import { MAX_WAITING, SlotQueue } from '../../src/proxy/replicas/slot-queue.ts';
import { fakeClock } from '../support/fake-clock.ts';

function setUp(limits) {
  const clock = fakeClock();
  const holders = new Set();
  const hasRoom = () => holders.size < limits.maxConcurrent;
  const queue = new SlotQueue(clock, hasRoom);
  const log = [];
  const apply = (name, onAdmitted = () => {}, { returned = false, fits = () => true } = {}) => {
    const seeker = {
      takeSlot(ms) {
        if (!hasRoom() || !fits()) return false;
        holders.add(seeker);
        log.push(`${name} in after ${ms}`);
        onAdmitted(seeker);
        return true;
      },
      onRefused: (ms, reason) => log.push(`${name} ${reason} after ${ms}`),
    };
    queue.enter(seeker, limits.maxQueueWaitMs, returned);
    return seeker;
  };
  const slots = {
    get depth() {
      return queue.depth;
    },
    leave(seeker) {
      if (!holders.delete(seeker)) return queue.leave(seeker);
      queue.admitWaiting();
    },
    setLimits(next) {
      Object.assign(limits, next);
      queue.admitWaiting();
    },
  };
  return { clock, slots, log, apply };
}

test('one that waits for a certain replica holds up no other, and one whose replica was down goes first', () => {
  const { slots, log, apply } = setUp({ maxConcurrent: 1, maxQueueWaitMs: 1000 });
  const holder = apply('holder');
  apply('pinned', undefined, { fits: () => false });
  apply('later');
  const returned = apply('returned', undefined, { returned: true });
  slots.leave(holder);
  slots.leave(returned);
  expect([log, slots.depth]).toEqual([['holder in after 0', 'returned in after 0', 'later in after 0'], 1]);
});

test('waiting requests go in order, leave without taking a slot, or run out of time', () => {
  const { clock, slots, log, apply } = setUp({ maxConcurrent: 1, maxQueueWaitMs: 1000 });
  const [a, b] = ['a', 'b', 'c', 'd'].map((name) => apply(name));
  clock.advance(300);
  expect(slots.leave(b)).toBe(300);
  slots.leave(a);
  slots.leave(a);
  expect(slots.depth).toBe(1);
  clock.advance(700);
  expect(log).toEqual(['a in after 0', 'c in after 300', 'd queue_timeout after 1000']);
  expect(clock.pendingTimers()).toBe(0);
});

test('the queue is bounded, and empties without recursion when each request fails at once', () => {
  const { slots, log, apply } = setUp({ maxConcurrent: 1, maxQueueWaitMs: 1000 });
  const first = apply('first');
  for (let index = 0; index <= MAX_WAITING; index++) apply(index, (self) => slots.leave(self));
  expect(log.at(-1)).toBe(`${MAX_WAITING} queue_full after 0`);
  slots.leave(first);
  expect([slots.depth, log.length]).toEqual([0, MAX_WAITING + 2]);
});

test('a higher cap lets waiting requests in', () => {
  const { slots, log, apply } = setUp({ maxConcurrent: 1, maxQueueWaitMs: 1000 });
  for (const name of ['a', 'b', 'c']) apply(name);
  slots.setLimits({ maxConcurrent: 2, maxQueueWaitMs: 1000 });
  expect(log).toEqual(['a in after 0', 'b in after 0']);
});
