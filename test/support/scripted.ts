import { fakeClock } from './fake-clock.ts';
import { budget, SSE, send, startProxy, startUpstream, until } from './proxy.ts';

/** The real proxy and real sockets on a fake clock, so that a test says exactly when each chunk comes. */
export async function startScripted({ budget: fields, upstream: entry, settings, ...options } = {}) {
  const clock = fakeClock();
  const mock = await startUpstream();
  const proxy = await startProxy(
    { url: mock.url, ...entry },
    { clock, settings: { budgets: [budget(fields)], ...settings }, ...options },
  );

  /** Sends a request and waits until the upstream has it. */
  async function open(request) {
    const client = send(proxy.url, request);
    const upstream = await mock.next();
    /** Lets `afterMs` pass, sends `text`, and waits until the client has it. */
    async function write(afterMs, text) {
      clock.advance(afterMs);
      if (!upstream.response.headersSent) upstream.response.writeHead(200, SSE);
      const expected = client.bytes().length + Buffer.byteLength(text);
      upstream.response.write(text);
      await until(() => client.bytes().length >= expected);
    }
    return { client, upstream, write };
  }
  return { clock, mock, proxy, open };
}
