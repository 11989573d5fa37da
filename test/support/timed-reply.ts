import { fakeClock } from './fake-clock.ts';
import { SSE, send, startProxy, startUpstream, until } from './proxy.ts';

/**
 * A proxy on a clock that stands still, and `play`, which sends one request through it. `steps` are `[ms, bytes]`:
 * the upstream writes the bytes that long after the request, and goes on only when the client has them.
 */
export async function startTimedProxy(settings = {}) {
  const clock = fakeClock();
  const upstream = await startUpstream();
  const proxy = await startProxy(upstream.url, { clock, settings });

  async function play(
    steps,
    { request, status = 200, headers = SSE, end = ({ response }) => response.end() } = {},
  ) {
    const startedAt = clock.now();
    const client = send(proxy.url, request);
    const call = await upstream.next();
    let written = 0;
    let received = 0;
    client.request.on('response', (response) => response.on('data', (chunk) => (received += chunk.length)));
    call.response.writeHead(status, headers);
    for (const [atMs, bytes] of steps) {
      clock.advance(startedAt + atMs - clock.now());
      call.response.write(bytes);
      written += Buffer.byteLength(bytes);
      await until(() => received >= written);
    }
    end(call, client);
    await client.done;
    const unchanged = client.bytes().equals(Buffer.concat(steps.map(([, bytes]) => Buffer.from(bytes))));
    return { record: await proxy.nextRecord(), client, call, unchanged };
  }

  return { proxy, play };
}
