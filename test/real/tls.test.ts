import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { describeWith } from '../support/needs.ts';
import { tempDir } from '../support/processes.ts';
import { answerChat, listenOnLoopback, send, startServe, startUpstream, until } from '../support/proxy.ts';

/** A forward proxy that tunnels to one loopback port, for a client with the right password. */
async function startForwardProxy(server, scheme, port) {
  const tunnels = [];
  server.on('connect', (request, socket) => {
    if (request.headers['proxy-authorization'] !== `Basic ${btoa('me:pw')}`) {
      return socket.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n');
    }
    tunnels.push(request.url);
    const onward = connect(port, '127.0.0.1', () => socket.write('HTTP/1.1 200 OK\r\n\r\n'));
    socket
      .on('error', () => {})
      .pipe(onward.on('error', () => {}))
      .pipe(socket);
  });
  const { url } = await listenOnLoopback(server, scheme);
  return { tunnels, url, withPassword: url.replace('//', '//me:pw@') };
}

async function ask(upstreamUrl, env) {
  const serve = await startServe(['--upstream', upstreamUrl], { env });
  const client = await send(serve.url).done;
  return { text: client.text(), ...(await until(() => serve.records()[0])) };
}

describeWith({ programs: ['openssl'] }, 'an upstream behind TLS', () => {
  let identity;
  let trusted;
  let upstream;
  beforeAll(async () => {
    const [key, cert] = ['key.pem', 'cert.pem'].map((name) => join(tempDir(), name));
    const flags =
      'req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1';
    execFileSync('openssl', [...flags.split(' '), '-keyout', key, '-out', cert], { stdio: 'ignore' });
    identity = { key: readFileSync(key), cert: readFileSync(cert) };
    trusted = { NODE_EXTRA_CA_CERTS: cert };
    upstream = await listenOnLoopback(
      createServer(identity, (_request, response) => answerChat({ response })),
      'https',
    );
  });

  test('is verified, with an extra CA where one is given', async () => {
    expect(await ask(upstream.url, trusted)).toMatchObject({ outcome: 'ok', connectMs: expect.any(Number) });
    const code = 'DEPTH_ZERO_SELF_SIGNED_CERT';
    expect(await ask(upstream.url, {})).toMatchObject({
      status: 502,
      error: code,
      text: expect.stringContaining(code),
    });
  });

  test.each(['http', 'https'])(
    'is reached through an %s HTTPS_PROXY, unless NO_PROXY lists it',
    async (scheme) => {
      const server = scheme === 'http' ? createHttpServer() : createServer(identity);
      const { tunnels, url, withPassword } = await startForwardProxy(server, scheme, upstream.port);
      const env = { ...trusted, HTTPS_PROXY: withPassword };
      expect((await ask(upstream.url, env)).outcome).toBe('ok');
      expect((await ask(upstream.url, { ...env, NO_PROXY: 'other.test,127.0.0.1' })).outcome).toBe('ok');
      expect(await ask(upstream.url, { ...env, HTTPS_PROXY: url })).toMatchObject({
        status: 502,
        error: 'PROXY_407',
      });
      expect(tunnels).toEqual([`127.0.0.1:${upstream.port}`]);
    },
  );

  test('is verified inside a tunnel too', async () => {
    const { withPassword } = await startForwardProxy(createHttpServer(), 'http', upstream.port);
    expect((await ask(upstream.url, { HTTPS_PROXY: withPassword })).error).toBe(
      'DEPTH_ZERO_SELF_SIGNED_CERT',
    );
  });
});

test('a plain upstream is reached through HTTP_PROXY', async () => {
  const upstream = await startUpstream(answerChat);
  const { tunnels, withPassword } = await startForwardProxy(createHttpServer(), 'http', upstream.port);
  expect([(await ask(upstream.url, { http_proxy: withPassword })).outcome, tunnels.length]).toEqual([
    'ok',
    1,
  ]);
});
