import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { networkInterfaces } from 'node:os';
import { createSecureContext } from 'node:tls';
import { expect, onTestFinished, test } from 'vitest';
import { loadSettings } from '../../src/config/load.ts';
import { makeCertificate } from '../support/certificate.ts';
import { fakeClock } from '../support/fake-clock.ts';
import { describeWith } from '../support/needs.ts';
import { answerChat, chat, SSE, send, startProxy, until } from '../support/proxy.ts';
import { ask } from '../support/replicas.ts';

/** Only Linux answers at every address of 127/8. */
const onLinux = test.skipIf(process.platform !== 'linux');
const hasIPv6 = Object.values(networkInterfaces())
  .flat()
  .some(({ address }) => address === '::1');

/** A mock on one port at each of `hosts`, behind a name that resolves to `rig.addresses`, or fails while that is null. */
async function startNamedFleet(hosts, addresses, { name = 'fleet.test', tls } = {}) {
  const rig = { addresses, calls: [], notices: [], answer: answerChat, port: 0 };
  for (const replica of hosts) {
    const serve = (request, response) =>
      request.resume().on('end', () => {
        rig.calls.push({ replica, request, response });
        rig.answer({ response });
      });
    const server = tls ? createTlsServer({ key: tls.key, cert: tls.ca }, serve) : createServer(serve);
    await once(server.listen(rig.port, replica), 'listening');
    rig.port = server.address().port;
    onTestFinished(() => server.close().closeAllConnections());
  }
  const clock = fakeClock();
  const lookUp = async () => {
    if (rig.addresses === null) throw Object.assign(new Error(), { code: 'ENOTFOUND' });
    return rig.addresses.map((address) => ({ address }));
  };
  const { upstreams } = loadSettings({ upstream: `dns+http${tls ? 's' : ''}://${name}:${rig.port}/v1` }, {});
  const roots = tls && createSecureContext({ ca: tls.ca });
  rig.proxy = await startProxy(upstreams, {
    clock,
    lookUp,
    roots,
    onNotice: (text) => rig.notices.push(text),
  });
  rig.resolveTo = async (next) => {
    rig.addresses = next;
    clock.advance(5000);
    await new Promise(setImmediate);
  };
  return rig;
}

const [A, B, C] = ['127.0.0.1', '127.0.0.2', '127.0.0.3'];

onLinux(
  'each address is a replica, and one that goes away finishes its stream and gets no more',
  async () => {
    const fleet = await startNamedFleet([A, B, C], [B, A, A]);
    expect(await ask(fleet, 2)).toEqual([A, B]);
    expect(fleet.proxy.records.map(({ replica }) => replica)).toEqual(
      [A, B].map((host) => `${host}:${fleet.port}`),
    );
    expect(fleet.calls[1].request.headers.host).toBe(`fleet.test:${fleet.port}`);
    fleet.answer = ({ response }) => response.writeHead(200, SSE).write(chat.token());
    const client = send(fleet.proxy.url);
    const open = await until(() => fleet.calls[2]);
    fleet.answer = answerChat;
    await fleet.resolveTo([B, C]);
    open.response.end(chat.end());
    expect([open.replica, (await client.done).complete, (await fleet.proxy.nextRecord()).outcome]).toEqual([
      A,
      true,
      'ok',
    ]);
    expect(await ask(fleet, 4)).toEqual([C, B, C, B]);
  },
);

onLinux('a failed or empty look-up keeps the last list, through a reload too, and is told once', async () => {
  const fleet = await startNamedFleet([A, B], [A, B]);
  await fleet.resolveTo(null);
  await fleet.resolveTo([]);
  fleet.proxy.app.reload({ upstreams: fleet.proxy.upstreams, budgets: [] });
  expect(await ask(fleet, 2)).toEqual([A, B]);
  expect(fleet.notices.filter((text) => text.includes('fleet.test'))).toEqual([
    'Cannot look up fleet.test (ENOTFOUND). Its last addresses stay in use until it resolves.',
  ]);
});

test('a name that does not resolve at the start stops nothing, and is used once it does', async () => {
  const fleet = await startNamedFleet([A], null, { name: 'localhost' });
  expect(fleet.notices).toContain(
    'Cannot look up localhost (ENOTFOUND). Its requests fail until it resolves.',
  );
  await fleet.resolveTo([A]);
  expect([await ask(fleet, 1), fleet.proxy.records[0].replica]).toEqual([[A], `${A}:${fleet.port}`]);
});

test.skipIf(!hasIPv6)('an IPv6 address is a replica too', async () => {
  const fleet = await startNamedFleet(['::1'], ['::1']);
  expect([await ask(fleet, 1), fleet.proxy.records[0].replica]).toEqual([['::1'], `[::1]:${fleet.port}`]);
});

describeWith({ programs: ['openssl'] }, 'dns+https', () => {
  test.each([
    ['fleet.test', 200],
    ['other.test', 502],
  ])('TLS checks the name and not the address: a certificate for %s gives %i', async (certified, status) => {
    const fleet = await startNamedFleet([A], [A], { tls: makeCertificate(certified, [certified]) });
    expect((await send(fleet.proxy.url).done).status).toBe(status);
    expect(fleet.calls.map(({ request }) => request.socket.servername)).toEqual(
      status === 200 ? ['fleet.test'] : [],
    );
  });
});

test('the series of addresses that have gone stay bounded', async () => {
  const fleet = await startNamedFleet([A], [A]);
  await ask(fleet, 1);
  for (let host = 1; host <= 150; host++) await fleet.resolveTo([`127.0.1.${host}`]);
  const text = await (await fetch(`${fleet.proxy.adminUrl}/metrics`)).text();
  const named = new Set(text.match(/replica="[^"]+"/g));
  expect([named.size, named.has(`replica="${A}:${fleet.port}"`)]).toEqual([101, false]);
});
