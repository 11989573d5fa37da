// Starts each proxy under test, and reads its CPU time and memory from /proc.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, openSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const NGINX = ['nginx', '/usr/sbin/nginx'].find((path) => spawnSync(path, ['-v']).status === 0);
/** The path of the gateway's build/start-server.js. */
const PORTKEY = process.env.PORTKEY_GATEWAY;
const node = (...args) => [process.execPath, '--import', here('preload.mjs'), ...args];

function nginxConfig(dir, port, upstream) {
  const paths = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (name) => `${name}_temp_path ${dir};`,
  );
  return `daemon off; master_process off; pid pid; worker_rlimit_nofile 10000; events { worker_connections 9000; }
    http { access_log off; ${paths.join(' ')} keepalive_requests 1000000;
      upstream llm { server ${new URL(upstream).host}; keepalive 256; keepalive_requests 1000000; }
      server { listen 127.0.0.1:${port} backlog=4096; location / {
        proxy_pass http://llm; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off; } } }`;
}

const RECIPES = {
  tailspan: ({ port, adminPort, upstream }) => ({
    command: node(
      here('../dist/cli/main.js'),
      'serve',
      '--upstream',
      upstream,
      '--listen',
      port,
      '--admin',
      adminPort,
    ),
    // Spans leave within the time that a round waits for them.
    env: { OTEL_EXPORTER_OTLP_ENDPOINT: upstream, OTEL_BSP_SCHEDULE_DELAY: '1000' },
  }),
  pipe: ({ port, upstream }) => ({ command: node(here('pipe.mjs'), port, upstream) }),
  nginx({ dir, port, upstream }) {
    writeFileSync(join(dir, 'nginx.conf'), nginxConfig(dir, port, upstream));
    return { command: [NGINX, '-p', dir, '-c', 'nginx.conf', '-e', 'stderr'] };
  },
  portkey: ({ port, upstream }) => ({
    command: node(PORTKEY, `--port=${port}`, '--headless'),
    rewrites: true,
    headers: {
      authorization: 'Bearer none',
      'x-portkey-provider': 'openai',
      'x-portkey-custom-host': `${upstream}/v1`,
      'x-portkey-forward-headers': 'x-plan',
    },
  }),
};

export const TARGET_NAMES = ['tailspan', 'pipe', NGINX && 'nginx', PORTKEY && 'portkey'].filter(Boolean);

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return String(port);
}

export async function waitFor(what, isDone) {
  for (const deadline = Date.now() + 60_000; !(await isDone()); await sleep(20)) {
    if (Date.now() > deadline) throw new Error(`Gave up waiting for ${what}.`);
  }
}

/** `config` is tailspan's own. */
export async function startTarget(name, upstream, config) {
  const dir = mkdtempSync(join(tmpdir(), 'tailspan-bench-'));
  const [port, adminPort] = [await freePort(), await freePort()];
  const { command, env, ...rest } = RECIPES[name]({ dir, port, adminPort, upstream });
  if (config) {
    env.TAILSPAN_CONFIG = join(dir, 'config.yaml');
    writeFileSync(env.TAILSPAN_CONFIG, JSON.stringify(config));
  }
  const output = openSync(join(dir, 'output'), 'w');
  const child = spawn(command[0], command.slice(1), {
    cwd: dir,
    env: { PATH: process.env.PATH, NODE_OPTIONS: process.env.NODE_OPTIONS, ...env },
    stdio: ['ignore', output, output, 'ipc'],
  });
  const kill = () => {
    child.kill('SIGKILL');
    rmSync(dir, { recursive: true, force: true, maxRetries: 3 });
  };
  process.once('exit', kill);
  await waitFor(name, async () => {
    if (child.exitCode !== null) throw new Error(`${name} stopped: ${readFileSync(join(dir, 'output'))}`);
    const socket = connect(port, '127.0.0.1');
    const up = await once(socket, 'connect').then(Boolean, () => false);
    socket.destroy();
    return up;
  });
  const proc = (file) => readFileSync(`/proc/${child.pid}/${file}`, 'utf8');
  const logDir = join(dir, '.tailspan');

  return {
    ...rest,
    name,
    child,
    url: `http://127.0.0.1:${port}`,
    adminUrl: `http://127.0.0.1:${adminPort}`,
    requests: 0,
    /** User and system time of all threads. */
    cpuMicros: () =>
      readdirSync(`/proc/${child.pid}/task`).reduce(
        (total, thread) => total + Number.parseInt(proc(`task/${thread}/schedstat`), 10) / 1000,
        0,
      ),
    /** How often it has given up detail to keep up. */
    async overloads() {
      const metrics = await (await fetch(`http://127.0.0.1:${adminPort}/metrics`)).text();
      return Number(/^tailspan_unmeasured_total\{reason="overload"\} (\d+)/m.exec(metrics)?.[1] ?? 0);
    },
    residentKb: () => Number(/VmRSS:\s+(\d+)/.exec(proc('status'))[1]),
    records: () =>
      readdirSync(logDir)
        .filter((file) => file.endsWith('.jsonl'))
        .flatMap((file) => readFileSync(join(logDir, file), 'utf8').split('\n').slice(0, -1))
        .map((line) => JSON.parse(line))
        .filter(({ type }) => type === 'request'),
    async busiestRoundMs(action) {
      child.send('start');
      await sleep(50);
      await action();
      await sleep(50);
      child.send('stop');
      return (await once(child, 'message'))[0];
    },
    stop() {
      process.off('exit', kill);
      kill();
    },
  };
}
