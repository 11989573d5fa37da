import { DEFAULT_HEDGE } from '../../src/core/settings.ts';
import { fakeClock } from './fake-clock.ts';
import { budget, send, startProxy, startUpstream, until } from './proxy.ts';

/**
 * The real proxy on a fake clock, before `count` mock replicas. `calls` has what any of them got, in order, each with
 * the number of its `replica`. `rig.answer` replies to a call; without one, take it with `next()`.
 */
export async function startFleet({
  count = 2,
  hedge,
  stall = {},
  upstream = {},
  urls = [],
  answer,
  settings,
  clock = fakeClock(),
} = {}) {
  const calls = [];
  const rig = { clock, calls, answer, mocks: [] };
  for (let replica = 0; replica < count; replica++) {
    rig.mocks.push(
      await startUpstream((call) => {
        calls.push(Object.assign(call, { replica }));
        rig.answer?.(call);
      }),
    );
  }
  const [url, ...furtherUrls] = [...urls, ...rig.mocks.map((mock) => mock.url)];
  const budgets = [budget({ stall, hedge: hedge && { ...DEFAULT_HEDGE, ...hedge } })];
  const proxy = await startProxy(
    { url, furtherUrls, ...upstream },
    { clock, settings: { budgets, ...settings } },
  );
  let taken = 0;
  const { streams } = proxy;
  return Object.assign(rig, {
    proxy,
    budgets,
    streams,
    names: rig.mocks.map(({ port }) => `127.0.0.1:${port}`),
    next() {
      const index = taken++;
      return until(() => calls[index]);
    },
    /** Waits until an open request's record so far satisfies `holds`. */
    seen: (holds) => until(async () => (await streams()).find(holds)),
    sum: async (name, labels) => (await proxy.metrics()).sum(`tailspan_${name}`, labels),
  });
}

/** Sends requests one after another, and gives the replica that each went to. */
export async function ask({ proxy, calls }, count, request) {
  const before = calls.length;
  for (let sent = 0; sent < count; sent++) {
    await send(proxy.url, request).done;
    await proxy.nextRecord();
  }
  return calls.slice(before).map(({ replica }) => replica);
}
