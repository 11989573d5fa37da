import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { connect as connectHttp2 } from 'node:http2';
import { request } from 'node:https';
import { connect as connectTcp } from 'node:net';
import { join } from 'node:path';
import { connect } from 'node:tls';
import { beforeAll, expect, test } from 'vitest';
import { readCertificate, validityWarning } from '../../src/proxy/certificate.ts';
import { makeCertificate } from '../support/certificate.ts';
import { describeWith } from '../support/needs.ts';
import { runCli, tempDir } from '../support/processes.ts';
import {
  answerChat,
  budget,
  CHAT,
  chat,
  SSE,
  send,
  startProxy,
  startServe,
  startUpstream,
  until,
} from '../support/proxy.ts';

const addressOf = (url) => ({ host: '127.0.0.1', port: Number(new URL(url).port) });
const closed = (emitter) => new Promise((resolve) => emitter.on('error', () => {}).on('close', resolve));

function fileWith(content) {
  const path = join(tempDir(), 'file');
  writeFileSync(path, content);
  return path;
}

describeWith({ programs: ['openssl'] }, 'the proxy port with tls', () => {
  let identity;
  beforeAll(() => {
    identity = makeCertificate();
  });

  async function setUp(settings = {}) {
    const upstream = await startUpstream();
    const proxy = await startProxy(upstream.url, { settings: { tls: identity.files, ...settings } });
    const client = { text: '', response: null };
    const ask = () =>
      request(
        `${proxy.url}/v1/chat/completions`,
        { method: 'POST', ca: identity.ca, agent: false },
        (response) => {
          client.response = response.setEncoding('utf8').on('data', (text) => {
            client.text += text;
          });
          client.done = closed(response);
        },
      ).end(JSON.stringify(CHAT));
    return { upstream, proxy, client, ask };
  }

  /** Each token is sent once the one before has arrived, so all but the first are written straight to the socket. */
  async function sendTokens(response, client, count) {
    for (let sent = 1; sent <= count; sent++) {
      response.write(chat.token());
      await until(() => client.text.split(' word').length > sent);
    }
  }

  test('passes a stream token by token, and blames no wait on the client', async () => {
    const { upstream, proxy, client, ask } = await setUp();
    ask();
    const { response } = await upstream.next();
    await sendTokens(response.writeHead(200, SSE), client, 3);
    response.end(chat.end());
    await client.done;
    expect(client.text).toBe(chat.token().repeat(3) + chat.end());
    expect(client.response.complete).toBe(true);
    expect(await proxy.nextRecord()).toMatchObject({ outcome: 'ok', outputTokens: 2, clientBlockedMs: 0 });
    expect((await (await fetch(`${proxy.adminUrl}/api/overview`)).json()).proxyUrl).toMatch(/^https:/);
  });

  test.each([
    ['chunked', SSE],
    ['with a length', { ...SSE, 'content-length': 5000 }],
  ])('a broken reply is broken for the app: %s', async (_name, headers) => {
    const { upstream, proxy, client, ask } = await setUp();
    ask();
    const { response } = await upstream.next();
    await sendTokens(response.writeHead(200, headers), client, 2);
    response.write(chat.token(), () => response.destroy());
    await client.done;
    expect([client.text, client.response.complete]).toEqual([chat.token().repeat(3), false]);
    expect(await proxy.nextRecord()).toMatchObject({ outcome: 'truncated' });
  });

  test.each([
    ['broken', 'ECONNRESET', (response) => response.destroy()],
    ['whole', null, (response) => response.end(chat.end())],
  ])('an HTTP/1.0 client can tell that a reply was %s', async (_name, code, finish) => {
    const { upstream, proxy } = await setUp();
    const body = JSON.stringify(CHAT);
    const client = { text: '', code: null };
    const socket = connect({ ...addressOf(proxy.url), ca: identity.ca });
    socket.on('data', (data) => Object.assign(client, { text: client.text + data }));
    socket.on('error', (error) => Object.assign(client, { code: error.code }));
    socket.write(`POST /v1/chat/completions HTTP/1.0\r\nContent-Length: ${body.length}\r\n\r\n${body}`);
    const { response } = await upstream.next();
    await sendTokens(response.writeHead(200, SSE), client, 2);
    finish(response);
    await closed(socket);
    expect(client.code).toBe(code);
  });

  test('a client that reads nothing holds the upstream back, and is flagged', async () => {
    const { upstream, proxy, client, ask } = await setUp({ budgets: [budget({ stall: { clientMs: 50 } })] });
    ask();
    const { response } = await upstream.next();
    await sendTokens(response.writeHead(200, SSE), client, 1);
    client.response.pause();
    const filler = `: ${'x'.repeat(32 * 1024 * 1024)}\n\n`;
    response.end(filler + chat.end());
    expect(await until(() => proxy.stalls[0])).toMatchObject({ kind: 'client' });
    expect(response.writableFinished).toBe(false);
    client.response.resume();
    await client.done;
    expect(client.text.length).toBe((chat.token() + filler + chat.end()).length);
    expect(await proxy.nextRecord()).toMatchObject({ outcome: 'ok' });
  });

  test('a TCP health check is hung up on at once', async () => {
    const { proxy } = await setUp();
    const checks = Array.from({ length: 50 }, () => connectTcp(addressOf(proxy.url)).end().resume());
    await until(() => checks.every((socket) => socket.destroyed));
    expect(checks.map(({ errored }) => errored).filter(Boolean)).toEqual([]);
  });

  test('bad files get an error that names the file and the fault', () => {
    const { cert, key } = identity.files;
    const [certText, keyText] = [cert, key].map((path) => readFileSync(path, 'utf8'));
    const locked = execFileSync('openssl', ['pkey', '-in', key, '-aes128', '-passout', 'pass:test']);
    for (const [files, message] of [
      [{ cert: `${cert}.gone` }, /tls\.cert, .*\.gone: there is no such file/],
      [{ key: tempDir() }, /tls\.key, .*: it is a folder/],
      [{ cert: key, key: cert }, /only a key, which belongs in tls\.key/],
      [{ key: cert }, /holds no private key/],
      [{ cert: fileWith('') }, /holds no certificate/],
      [{ cert: fileWith(certText.slice(0, 200)) }, /damaged or cut short/],
      [{ key: fileWith(locked) }, /needs a passphrase/],
      [{ key: makeCertificate().files.key }, /not the key of the first certificate/],
      [{ key: keyText }, /^tls\.key must be the path of a file, not the PEM text itself\.$/],
    ]) {
      expect(() => readCertificate({ cert, key, ...files })).toThrow(message);
    }
  });

  test('takes one file for both, however it was saved, and warns outside its dates', () => {
    const both = readFileSync(identity.files.key, 'utf8') + identity.ca;
    const asWindows = `\ufeff${both.replaceAll('\n', '\r\n')}`;
    for (const content of [both, asWindows, Buffer.from(asWindows, 'utf16le'), both.replace(/^/gm, '  ')]) {
      const path = fileWith(content);
      const certificate = readCertificate({ cert: path, key: path });
      expect(validityWarning(certificate, Date.now() + 1000)).toBeNull();
      expect(validityWarning(certificate, Date.now() + 3 * 86_400_000)).toMatch(/expired at/);
      expect(validityWarning(certificate, 0)).toMatch(/not valid until/);
    }
  });

  test('serve exits with 2 on a bad file, and validate warns', async () => {
    const config = fileWith(
      'tls: { cert: none.pem, key: none.pem }\nupstreams: [{ name: a, url: "http://127.0.0.1:9" }]',
    );
    const stderr = expect.stringContaining('cannot use tls.cert, none.pem: there is no such file.');
    expect(await runCli(['serve', '--config', config])).toMatchObject({ code: 2, stderr });
    expect(await runCli(['validate', config])).toMatchObject({ code: 0, stderr });
  });

  test('SIGHUP serves a new certificate, and keeps the old one in place of a bad one', async () => {
    const { files } = makeCertificate('first');
    const config = fileWith(`tls: ${JSON.stringify(files)}`);
    const serve = await startServe(['--config', config, '--upstream', (await startUpstream(answerChat)).url]);
    expect(serve.url).toMatch(/^https:/);
    const served = async () => {
      const socket = connect({ ...addressOf(serve.url), rejectUnauthorized: false });
      await once(socket, 'secureConnect');
      const { CN } = socket.getPeerCertificate().subject;
      socket.destroy();
      return CN;
    };
    const next = makeCertificate('second').files;
    copyFileSync(next.cert, files.cert);
    serve.child.kill('SIGHUP');
    await until(() => serve.stderr.includes('the old certificate stays in force'));
    expect(await served()).toBe('first');
    copyFileSync(next.key, files.key);
    writeFileSync(config, 'nonsense: [');
    serve.child.kill('SIGHUP');
    await until(() => serve.stderr.includes('reloaded the certificate'));
    expect(await served()).toBe('second');
  });

  test('says once when a client speaks plain HTTP, or only HTTP/2', async () => {
    const config = fileWith(`tls: ${JSON.stringify(identity.files)}`);
    const serve = await startServe(['--config', config, '--upstream', (await startUpstream(answerChat)).url]);
    for (const _ of [1, 2]) await send(serve.url.replace('https:', 'http:')).done;
    await closed(connect({ ...addressOf(serve.url), ca: identity.ca, ALPNProtocols: ['h2'] }).resume());
    await until(() => serve.stderr.includes('only HTTP/2'));
    expect(serve.stderr.match(/Give it an https:\/\/ base URL/g)).toHaveLength(1);
  });
});

test('a plain port says once when a client speaks TLS or HTTP/2, and still answers a bad request', async () => {
  const serve = await startServe(['--upstream', (await startUpstream(answerChat)).url]);
  const junk = connectTcp(addressOf(serve.url)).end('nonsense\r\n\r\n');
  expect(String(await once(junk, 'data'))).toMatch(/^HTTP\/1.1 400 /);
  for (const _ of [1, 2]) await closed(connect(addressOf(serve.url)));
  await closed(connectHttp2(serve.url));
  await until(() => serve.stderr.includes('only HTTP/2'));
  expect(serve.stderr.match(/a client spoke TLS .* set tls\.cert and tls\.key/g)).toHaveLength(1);
});
