import { DEFAULT_HEDGE } from '../../src/core/settings.ts';
import { fakeClock } from './fake-clock.ts';
import { answerChat, budget, send, startProxy, startUpstream, until } from './proxy.ts';

export const fallbackAt = (url, fields) => ({
  url,
  headers: {},
  models: null,
  keys: null,
  afterMs: 1000,
  ...fields,
});

/**
 * The real proxy on a fake clock, before a mock upstream (`own`) and its fallback (`standby`). Each mock's `answer` can
 * be changed; by default the upstream hangs and the fallback answers.
 */
export async function startPair({
  fallback,
  upstream,
  hedge,
  stall = {},
  settings,
  clock = fakeClock(),
} = {}) {
  const own = await startUpstream((call) => own.answer?.(call));
  const standby = await startUpstream((call) => standby.answer?.(call));
  standby.answer = answerChat;
  const budgets = [budget({ stall, hedge: hedge && { ...DEFAULT_HEDGE, ...hedge } })];
  const proxy = await startProxy(
    { url: own.url, fallback: fallbackAt(standby.url + (fallback?.path ?? ''), fallback), ...upstream },
    { clock, settings: { budgets, ...settings } },
  );
  return {
    clock,
    own,
    standby,
    proxy,
    /** Sends a request, and gives the reply with its `record`. */
    async call(request) {
      const reply = await send(proxy.url, request).done;
      return Object.assign(reply, { record: await proxy.nextRecord() });
    },
    /** Sends a request, and waits until the upstream has it. */
    async open(request) {
      const index = own.calls.length;
      const client = send(proxy.url, request);
      return { client, first: await until(() => own.calls[index]) };
    },
  };
}

export const answerStatus =
  (status, headers) =>
  ({ response }) =>
    response.writeHead(status, headers).end(`{"error":{"message":"${status}"}}`);
