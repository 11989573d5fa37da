import { expect, test } from 'vitest';
import { DEMO_BUDGETS, startDemoTraffic } from '../../src/demo/demo-traffic.ts';
import { startSimProvider } from '../../src/demo/provider.ts';
import { atEnd } from '../support/processes.ts';
import { startProxy, until } from '../support/proxy.ts';

test('the demo traffic has a stall that recovers, one that hedging hides, three apps, a tool call, a broken cache and both kinds of task, and stops', async () => {
  const sim = await startSimProvider();
  atEnd(sim.close);
  const { url, adminUrl, records } = await startProxy(sim.url, { settings: { budgets: DEMO_BUDGETS } });
  const traffic = startDemoTraffic(url);
  atEnd(traffic.stop);

  await until(() => records.some(({ outcome, stalls }) => outcome === 'ok' && stalls.length > 0));
  await until(() => records.some(({ model, attempts }) => model === 'sim-flaky-hedged' && attempts?.[1].won));
  for (const source of ['header', 'inferred']) {
    const tasks = () => records.filter(({ taskSource }) => taskSource === source).map(({ task }) => task);
    await until(() => new Set(tasks()).size < tasks().length);
  }
  await until(() => records.some(({ tools }) => tools?.includes('run_tests')));
  await until(() =>
    records.some(({ promptChange, cachedTokens }) => promptChange === 'system' && cachedTokens === 0),
  );
  await until(() => records.some(({ promptChange, cachedTokens }) => !promptChange && cachedTokens > 50_000));
  await expect.poll(() => new Set(records.map(({ app }) => app)).size).toBe(3);

  await traffic.stop();
  await expect.poll(async () => (await fetch(`${adminUrl}/api/streams`)).json()).toEqual([]);
});
