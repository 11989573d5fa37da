import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { startForwardProxy } from '../support/forward-proxy.ts';
import { describeWith } from '../support/needs.ts';
import { tempDir } from '../support/processes.ts';
import { answerChat, listenOnLoopback, send, startServe, until } from '../support/proxy.ts';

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
      'req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1,DNS:models.test';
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
    'is reached through an %s HTTPS_PROXY, on one connection, unless it is on this machine',
    async (scheme) => {
      const server = scheme === 'http' ? createHttpServer() : createServer(identity);
      const { tunnels, url, withPassword } = await startForwardProxy(server, scheme, upstream.port);
      const env = { ...trusted, HTTPS_PROXY: withPassword };
      const serve = await startServe(['--upstream', 'https://models.test'], { env });
      for (const _call of [1, 2]) expect((await send(serve.url).done).status).toBe(200);
      expect((await ask(upstream.url, env)).outcome).toBe('ok');
      expect(await ask('https://models.test', { ...env, HTTPS_PROXY: url })).toMatchObject({
        status: 502,
        error: 'PROXY_407',
      });
      expect(tunnels).toEqual(['models.test:443']);
    },
  );

  test('is verified inside a tunnel too', async () => {
    const { withPassword } = await startForwardProxy(createHttpServer(), 'http', upstream.port);
    expect((await ask('https://models.test', { HTTPS_PROXY: withPassword })).error).toBe(
      'DEPTH_ZERO_SELF_SIGNED_CERT',
    );
  });
});
