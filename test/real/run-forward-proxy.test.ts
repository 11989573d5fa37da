import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { createSecureServer } from 'node:http2';
import { createServer as createHttpsServer } from 'node:https';
import { createServer as createTcpServer } from 'node:net';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { WebSocketServer } from 'ws';
import { makeCertificate } from '../support/certificate.ts';
import { startForwardProxy } from '../support/forward-proxy.ts';
import { describeWith, ROOT } from '../support/needs.ts';
import { BIN, freePort, runCli, tempDir } from '../support/processes.ts';
import { answerChat, listenOnLoopback, readLog, until } from '../support/proxy.ts';

const CHAT = '/v1/chat/completions';
const PRELUDE = `
  import { once } from 'node:events';
  import { createRequire } from 'node:module';
  import { text } from 'node:stream/consumers';
  const require = createRequire(process.cwd() + '/');
  const post = (model) => ({ method: 'POST', body: JSON.stringify({ model, stream: true }) });
  const viaFetch = async (url, model, more) => (await fetch(url, { ...post(model), ...more })).text();
  const viaNode = async (url, model, more) => {
    const request = require(url.split(':')[0]).request(url, { method: 'POST', ...more }).end(post(model).body);
    return text((await once(request, 'response'))[0]);
  };`;
const node = (code) => [process.execPath, '--input-type=module', '-e', PRELUDE + code];
const curl = (url, model, flags = '') =>
  `curl -sS -o /dev/null -w '${model} %{http_code}\\n' ${flags} -d '{"model":"${model}","stream":true}' ${url};`;

/** The machine's own bundles must not help a test. */
const NO_BUNDLES = Object.fromEntries(
  Object.keys(process.env).flatMap((name) => (/_CA_|SSL_CERT/.test(name) ? [[name, undefined]] : [])),
);

async function run(flags, command, env = {}) {
  const dir = tempDir();
  const result = await runCli(['run', '--log-dir', dir, ...flags, '--', ...command], {
    cwd: ROOT,
    env: { ...NO_BUNDLES, ...env },
  });
  const records = readLog(dir).filter(({ type }) => type === 'request');
  const timed = records.filter(({ firstTokenMs }) => firstTokenMs > 0).map(({ model }) => model);
  return { ...result, records, timed: timed.sort() };
}

/** A provider with a certificate of its own, or with none. It keeps the requests that it has `seen`. */
async function startProvider(create = createHttpsServer) {
  const { files, key, ca } = makeCertificate('provider', ['localhost', 'models.test', 'other.test']);
  const seen = [];
  const server = create({ key, cert: ca }, (request, response) => {
    seen.push(request);
    request.resume().on('end', () => answerChat({ response }));
  });
  const { port } = await listenOnLoopback(server);
  const scheme = create === createHttpServer ? 'http' : 'https';
  return { server, port, seen, root: files.cert, url: `${scheme}://localhost:${port}${CHAT}` };
}

describeWith({ programs: ['openssl', 'curl', 'wget', 'python3'] }, 'the forward proxy of run', () => {
  test("measures each of Node's clients, and leaves alone what it cannot", async () => {
    const { url, root, port, server } = await startProvider();
    new WebSocketServer({ server }).on('connection', (socket) => socket.close(1000));
    const h2 = await startProvider(createSecureServer);
    const plain = await startProvider(createHttpServer);
    const database = await listenOnLoopback(createTcpServer((socket) => socket.end('greeting')));
    const roots = join(tempDir(), 'my roots.pem');
    writeFileSync(roots, readFileSync(root, 'utf8').replaceAll('\n', '\r\n') + readFileSync(h2.root));
    const { code, stdout, stderr, timed, records } = await run(
      ['--host', 'LOCAL*'],
      node(`
        const undici = require('undici');
        const url = '${url}';
        const ca = require('fs').readFileSync('${root}');
        await viaFetch(url, 'fetch');
        await viaNode(url, 'https');
        await viaNode(url, 'agent', { agent: new (require('https').Agent)({ keepAlive: true }) });
        await viaFetch('${plain.url}', 'plain-fetch');
        await viaNode('${plain.url}', 'plain-http');
        for (const [model, dispatcher] of [
          ['dispatcher', new undici.Agent({ allowH2: true })],
          ['env-proxy', new undici.EnvHttpProxyAgent()],
          ['own-roots-proxy', new undici.ProxyAgent({ uri: process.env.HTTPS_PROXY, requestTls: { ca } })],
          ['own-roots-direct', new undici.Agent({ connect: { ca } })],
        ]) await (await undici.fetch(url, { ...post(model), dispatcher })).text();
        await viaFetch('https://127.0.0.1:${port}${CHAT}', 'unlisted');
        await once(new (require('ws'))('wss://localhost:${port}/v1/realtime'), 'close');
        const session = require('http2').connect('${h2.url}');
        console.log((await text(session.request({ ':method': 'POST', ':path': '${CHAT}' }).end())).includes('[DONE]'));
        session.close();
        console.log(await text(require('net').connect(${database.port}, 'localhost')));
        console.log(process.env.OPENAI_BASE_URL, process.noDeprecation);`),
      { NODE_EXTRA_CA_CERTS: roots, NODE_OPTIONS: '--no-deprecation', OPENAI_BASE_URL: undefined },
    );
    expect([code, stdout], stderr).toEqual([0, 'true\ngreeting\nundefined true\n']);
    expect(timed.join(' ')).toBe(
      'agent dispatcher env-proxy fetch https own-roots-proxy plain-fetch plain-http',
    );
    expect(records.filter(({ status }) => status === 101)).toHaveLength(1);
    expect(stderr).toContain(
      `calls to localhost:${h2.port} went unmeasured, because the client speaks only HTTP/2`,
    );
  });

  test("measures curl and Python's strict checks, and the roots of before still hold", async () => {
    const { url, root, port } = await startProvider();
    const plain = await startProvider(createHttpServer);
    const python = `
import ssl, urllib.request
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
urllib.request.urlopen("${url}", b"""{"model":"python","stream":true}""", context=context).read()`;
    const script = [
      curl(url, 'curl'),
      curl(plain.url, 'plain'),
      `https_proxy=$HTTPS_PROXY wget -qO /dev/null --post-data '{"model":"wget","stream":true}' ${url};`,
      curl(`https://localhost:${await freePort()}${CHAT}`, 'unreachable'),
      curl(`https://127.0.0.1:${port}${CHAT}`, 'excluded'),
      curl(`http://127.0.0.1:${plain.port}${CHAT}`, 'excluded-plain'),
      curl(url, 'stranger', `-x "http://tailspan:guess@\${HTTPS_PROXY#*@}"`),
      curl(plain.url, 'stranger-plain', `-x "\${HTTPS_PROXY#*@}"`),
      `python3 -c '${python}'; grep -rl PRIVATE "$(dirname "$SSL_CERT_FILE")"; echo "$SSL_CERT_FILE"`,
    ].join('');
    const { stdout, stderr, timed, records } = await run(
      ['--host', '*', '--host', '!127.*'],
      ['sh', '-c', script],
      {
        SSL_CERT_FILE: root,
      },
    );
    const lines = stdout.trim().split('\n');
    expect(existsSync(dirname(lines.pop()))).toBe(false);
    expect(lines.join(', '), stderr).toBe(
      'curl 200, plain 200, unreachable 000, excluded 200, excluded-plain 200, stranger 000, stranger-plain 407',
    );
    expect(timed, stderr).toEqual(['curl', 'plain', 'python', 'wget']);
    expect(records.find(({ model }) => model === 'unreachable')).toMatchObject({
      outcome: 'unreachable',
      error: 'ECONNREFUSED',
    });
    expect(stderr).toMatch(/Of 5 requests, 1 failed/);
  });

  test('a requests Session keeps its own roots and proxy, and the program its sitecustomize', async ({
    skip,
  }) => {
    const lacking = spawnSync('python3', ['-c', 'import requests']).status !== 0;
    skip(lacking && !process.env.REQUIRE_ALL_SUITES, "needs Python's requests");
    const [listed, own] = [await startProvider(), await startProvider()];
    const proxy = await startForwardProxy(createHttpServer(), 'http', listed.port);
    const dir = tempDir();
    writeFileSync(join(dir, 'sitecustomize.py'), 'mark = "own"');
    const python = `
import requests, sitecustomize
def call(url, model, **settings):
    session = requests.Session()
    vars(session).update(settings)
    session.post(url, json={"model": model, "stream": True}).raise_for_status()
call("${listed.url}", "requests")
call("https://127.0.0.1:${own.port}/", "roots", verify="${own.root}")
call("https://127.0.0.1:${own.port}/", "unchecked", verify=False)
call("https://other.test/", "proxied", verify="${listed.root}", proxies={"https": "${proxy.withPassword}"})
import os
os.environ["HTTPS_PROXY"] = "${proxy.withPassword}"
call("https://models.test/", "exported", verify="${listed.root}")
print(sitecustomize.mark)`;
    const { stdout, stderr, timed } = await run(['--host', 'localhost'], ['python3', '-c', python], {
      NODE_EXTRA_CA_CERTS: listed.root,
      PYTHONPATH: dir,
    });
    expect([stdout, timed, proxy.tunnels], stderr).toEqual([
      'own\n',
      ['requests'],
      ['other.test:443', 'models.test:443'],
    ]);
  });

  test('tunnels a host after an alert and not after a hang-up, and one whose certificate it cannot vouch for', async () => {
    const [trusted, unknown] = [await startProvider(), await startProvider()];
    const hangUp = `
import os, socket, ssl, urllib.parse, base64
proxy = urllib.parse.urlparse(os.environ["HTTPS_PROXY"])
raw = socket.create_connection((proxy.hostname, proxy.port))
secret = base64.b64encode(f"{proxy.username}:{proxy.password}".encode())
raw.send(b"CONNECT localhost:${trusted.port} HTTP/1.1\\r\\nProxy-Authorization: Basic " + secret + b"\\r\\n\\r\\n")
raw.recv(99)
hello = ssl.MemoryBIO()
try: ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), hello, server_hostname="localhost").do_handshake()
except ssl.SSLWantReadError: raw.send(hello.read())
raw.recv(1)`;
    const script = [
      `python3 -c '${hangUp}';`,
      curl(trusted.url, 'before'),
      curl(`https://127.0.0.1:${trusted.port}`, 'pinned', `--pinnedpubkey sha256//${btoa('x'.repeat(32))}`),
      curl(trusted.url, 'refuses', `--cacert ${trusted.root}`),
      curl(trusted.url, 'again', `--cacert ${trusted.root}`),
      curl(unknown.url, 'own-root', `--cacert ${unknown.root}`),
      curl(unknown.url, 'no-root'),
    ].join('');
    const { stdout, stderr, timed } = await run(['--host', '*'], ['sh', '-c', script], {
      SSL_CERT_FILE: trusted.root,
      SSL_CERT_DIR: tempDir(),
    });
    expect(stdout, stderr).toBe(
      'before 200\npinned 000\nrefuses 000\nagain 200\nown-root 200\nno-root 000\n',
    );
    expect(timed).toEqual(['before']);
    expect(stderr).toContain(`refused this run's certificate for localhost:${trusted.port}`);
    expect(stderr).toContain(`localhost:${unknown.port} went unmeasured, because tailspan does not trust`);
    expect(stderr).toContain(`connected to 127.0.0.1:${trusted.port} but sent nothing`);
    expect(stderr).not.toContain('Traceback');
  });

  test('leaves through an outer proxy, also from a run inside a run', async () => {
    const { root, port, seen } = await startProvider();
    const outer = await startForwardProxy(createHttpServer(), 'http', port);
    const inner = tempDir();
    const script = `${curl(`https://other.test${CHAT}`, 'unlisted')} ${curl(`https://models.test${CHAT}`, 'curl')} "$@"`;
    const { code, stderr, timed } = await run(
      ['--host', 'models.test'],
      [
        ...[process.execPath, BIN, 'run', '--log-dir', inner, '--host', 'models.test', '--'],
        ...['sh', '-c', script, 'sh', ...node(`await viaFetch('https://models.test${CHAT}', 'fetch');`)],
      ],
      { https_proxy: outer.withPassword, SSL_CERT_FILE: root },
    );
    expect([code, timed], stderr).toEqual([0, ['curl', 'fetch']]);
    expect(readLog(inner).filter(({ outcome }) => outcome === 'ok')).toHaveLength(2);
    expect(new Set(outer.tunnels)).toEqual(new Set(['other.test:443', 'models.test:443']));
    expect(seen.map(({ headers }) => headers.host)).toEqual(['other.test', 'models.test', 'models.test']);
  });

  test("a signed request keeps its headers and body under a config that changes others', and axios's form is served", async () => {
    const { url, root, port, seen } = await startProvider();
    const config = join(tempDir(), 'tailspan.yaml');
    const upstream = `{ name: gpu, prefix: /gpu, url: "https://localhost:${port}/v1", requestUsage: true }`;
    writeFileSync(config, `upstreams: [${upstream}]`);
    const signed = {
      authorization: 'AWS4-HMAC-SHA256 Credential=a, SignedHeaders=host;x-tailspan-app, Signature=b',
      'x-tailspan-app': 'shop',
    };
    const { stderr, records, timed } = await run(
      ['--config', config],
      node(`
        await viaFetch('${url}', 'aaa');
        await viaFetch('${url}', 'sig', { headers: ${JSON.stringify(signed)} });
        const { origin, username, password } = new URL(process.env.HTTPS_PROXY);
        for (const host of ['localhost:${port}', '127.0.0.1:${port}']) {
          const headers = { host, 'proxy-authorization': 'Basic ' + btoa(username + ':' + password) };
          await viaNode(origin, 'url', { path: 'https://' + host + '${CHAT}?a=%2F', headers });
        }`),
      { NODE_EXTRA_CA_CERTS: root },
    );
    expect(timed, stderr).toEqual(['aaa', 'sig', 'url']);
    expect(records.find(({ model }) => model === 'aaa').upstream).toBe('gpu');
    expect(Number(seen[0].headers['content-length'])).toBeGreaterThan(29);
    expect(seen[1].headers).toMatchObject({ ...signed, host: `localhost:${port}`, 'content-length': '29' });
    expect(seen.slice(2).map((request) => [request.url, request.headers['proxy-authorization']])).toEqual(
      Array(2).fill([`${CHAT}?a=%2F`, undefined]),
    );
  });

  test('names the hosts that it passed on, and a Node process that outlives it connects directly', async () => {
    const { url, root, port, seen } = await startProvider();
    const daemon = node(`
      while (require('fs').existsSync(process.env.SSL_CERT_FILE)) await new Promise((go) => setTimeout(go, 20));
      await viaFetch('${url}', 'late');`);
    const started = join(tempDir(), 'started');
    daemon[3] = `(await import('node:fs')).writeFileSync('${started}', ''); ${daemon[3]}`;
    const script = `${curl(`https://127.0.0.1:${port}/`, 'unlisted')} "$@" & until [ -e ${started} ]; do sleep 0.05; done`;
    const { stderr } = await run(['--host', 'localhost'], ['sh', '-c', script, 'sh', ...daemon], {
      SSL_CERT_FILE: root,
      NODE_EXTRA_CA_CERTS: root,
    });
    expect(stderr).toContain(`passed on unread: 127.0.0.1:${port}. Name your model's host with --host`);
    await until(() => seen.length === 2);
  });
});
