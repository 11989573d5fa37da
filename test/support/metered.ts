// The meter without sockets: a test feeds it bytes and moves its clock.
import { DEFAULT_SETTINGS } from '../../src/core/settings.ts';
import { Meter } from '../../src/measure/meter.ts';
import { dialectFor } from '../../src/protocols/dialects/registry.ts';
import { fakeClock } from './fake-clock.ts';
import { budget, CHAT } from './proxy.ts';

export function metered(
  stall = {},
  tasks = DEFAULT_SETTINGS.tasks,
  { match = {}, estimate = null, maxKeptBytes } = {},
) {
  const clock = fakeClock();
  const seen = { records: [], stalls: [], tasks: [], aborts: [], dropped: [], unmeasured: [] };
  const budgets = [budget({ stall, match })];
  /** How long the sinks take. */
  const cost = { firstTokenMs: 0 };
  const ignore = () => {};
  const meter = new Meter({
    clock,
    settings: () => ({ budgets, tasks }),
    losses: {
      dropped: (sink) => seen.dropped.push(sink),
      unmeasured: (reason) => seen.unmeasured.push(reason),
    },
    estimator: { count: async () => estimate },
    telemetry: {
      onOpen: ignore,
      onFirstToken: () => clock.freeze(cost.firstTokenMs),
      onGap: ignore,
      onStall: (line) => seen.stalls.push(line),
      onRecord: (line) => seen.records.push(line),
      onTask: (task) => seen.tasks.push(task),
    },
    maxKeptBytes,
  });

  function open(
    body = CHAT,
    { path = '/v1/chat/completions', headers = {}, replyHeaders = {}, chunkBytes = Infinity } = {},
  ) {
    const call = meter.open({
      method: 'POST',
      path,
      upstreamPath: path,
      dialect: dialectFor('POST', path),
      upstream: 'default',
      origin: null,
      inFlight: 1,
      header: (name) => headers[name],
      onAbort(kind) {
        seen.aborts.push(kind);
        finish('aborted');
      },
    });
    const finish = (ending, error = null) => call.observe({ type: 'finished', ending, error });
    const bytes = Buffer.isBuffer(body) ? body : Buffer.from(JSON.stringify(body));
    for (let at = 0; at < bytes.length; at += chunkBytes)
      call.observe({ type: 'bodyData', chunk: bytes.subarray(at, at + chunkBytes) });
    call.observe({ type: 'bodyEnd' });
    let started = false;
    const write = (text, type = 'text/event-stream') => {
      const header = (name) => (name === 'content-type' ? type : replyHeaders[name]);
      if (!started) call.observe({ type: 'replyHead', status: 200, header });
      started = true;
      call.observe({ type: 'replyData', chunk: Buffer.from(text) });
    };
    const end = () => {
      call.observe({ type: 'replyEnd' });
      finish('delivered');
    };
    return { call, write, end, finish, flags: () => call.snapshot().stalls };
  }
  return { clock, cost, meter, budgets, open, ...seen };
}
