import { clientSettingOf } from '../core/base-url.ts';
import type { AdminDeps } from './deps.ts';
import type { History } from './history.ts';
import type { Overview } from './views.ts';

export function overviewOf(deps: AdminDeps, history: History, log: Overview['log']): Overview {
  const elsewhere = history.stalledElsewhere.length;
  let stalled = elsewhere;
  let hasOpenCall = elsewhere > 0;
  for (const call of deps.openRequests) {
    if (call.stalledNow.length > 0) stalled++;
    hasOpenCall ||= call.api !== 'other';
  }
  const records = history.all();
  return {
    ready: deps.isReady(),
    proxyUrl: deps.proxyUrl(),
    upstreams: deps
      .settings()
      .upstreams.map((upstream) => ({ name: upstream.name, ...clientSettingOf(upstream) })),
    open: deps.openRequests.size + elsewhere,
    stalled,
    finished: history.finished,
    kept: records.length,
    hasModelCall: hasOpenCall || records.some(({ api }) => api !== 'other'),
    log,
  };
}
