// What the proxy costs, beside its peers, in one run. Linux only. docs/performance.md explains the method.
// Usage: npm run bench [-- [--quick] PART...], where a part is a key of PARTS or of GROUPS.
import { spawnSync } from 'node:child_process';
import { get } from 'node:http';
import { cpus } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { LIMITS, printVerdicts } from './limits.mjs';
import { LOADS, loadNamed } from './loads.mjs';
import { startTarget, TARGET_NAMES, waitFor } from './targets.mjs';
import { ask, bodyOf, call, EVENT_INTERVAL_MS, startUpstream, tokenDelays } from './traffic.mjs';

const { values: options, positionals } = parseArgs({
  options: { quick: { type: 'boolean' } },
  allowPositionals: true,
});
const ROUNDS = Number(process.env.BENCH_ROUNDS ?? (options.quick ? 1 : 5));
const PEERS = options.quick ? ['tailspan', 'pipe'] : TARGET_NAMES;
const STREAMS = 200;
const EVENTS = 150;
const SHORT_REQUESTS = options.quick ? 3000 : 6000;
const AGENTS = 50;
const CHATS = 100;
const CHAT_EVENTS = 250;
const AGENT_REQUESTS_A_SECOND = 25;

const AGENT_LOADS = Object.keys(LOADS).filter((name) => name.startsWith('agent-'));
const GROUPS = {
  limits: ['token-delay', 'events', 'requests', ...AGENT_LOADS, 'memory'],
  agents: AGENT_LOADS,
  loads: Object.keys(LOADS),
};

/** What has a limit, as `{ limit, value, load }`. */
const results = [];

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const percentile = (values, q) =>
  values.toSorted((a, b) => a - b)[Math.min(Math.floor(values.length * q), values.length - 1)];
const median = (values) => percentile(values, 0.5);
const figure = (value) => String(Number(value.toPrecision(3)));

/** tailspan's ratio to a peer, as the median of the rounds' own. */
const ratioTo = (name, rounds) => median(rounds[name].map((value, at) => rounds.tailspan[at] / value));

/** Prints each target's median and range, and tailspan's ratio to it. */
function print(title, rounds, { ratios = true, joined = false } = {}) {
  console.log(joined ? title : `\n${title}`);
  for (const [name, values] of Object.entries(rounds)) {
    const range = `${figure(Math.min(...values))} to ${figure(Math.max(...values))}`;
    const compared = ratios && name !== 'tailspan';
    const ratio = compared ? `tailspan is ${ratioTo(name, rounds).toFixed(2)} ×` : '';
    console.log(
      `  ${name.padEnd(24)}${figure(median(values)).padStart(7)}  ${`(${range})`.padEnd(20)}${ratio}`.trimEnd(),
    );
  }
}

/** Runs `measure` on each target in turn, once to warm up and then for each round. */
async function interleaved(targets, measure) {
  const rounds = Object.fromEntries(targets.map(({ name }) => [name, []]));
  for (let round = 0; round <= ROUNDS; round++) {
    for (const target of round % 2 ? targets : targets.toReversed()) {
      const value = await measure(target);
      if (round > 0) rounds[target.name].push(value);
    }
  }
  return rounds;
}

async function cpuMicrosOf(target, load) {
  const before = target.cpuMicros();
  await load();
  // The last spans and log lines are part of the cost.
  await sleep(target.name === 'tailspan' ? 1200 : 50);
  return target.cpuMicros() - before;
}

/** Streams that start over one second, so that their events do not all fall in one read. */
const staggered = (count, open) =>
  Promise.all(times(count, (index) => sleep((index * 1013) / count).then(open)));
const pacedStreams = (target, events) => staggered(STREAMS, () => ask(target, { events }));

async function closedLoop(count, concurrency, send) {
  let left = count;
  await Promise.all(
    times(concurrency, async () => {
      while (left-- > 0) await send();
    }),
  );
}

const withPipe = (targets) => targets.filter(({ name }) => name === 'tailspan' || name === 'pipe');

/** Splits rounds whose values are objects into one table for each key. */
const column = (rounds, key) =>
  Object.fromEntries(
    Object.entries(rounds).map(([name, values]) => [name, values.map((value) => value[key])]),
  );

async function measureLoad(name, { targets }) {
  const { title, calls } = LOADS[name];
  const load = loadNamed(name);
  const overloadsBefore = await targets[0].overloads();
  const rounds = await interleaved(withPipe(targets), async (target) => {
    const run = (count) => closedLoop(count, AGENTS, () => call(target, load));
    // Watching the event loop costs CPU of its own, so it has a run of its own.
    const roundMs = await target.busiestRoundMs(() => run(Math.max(AGENTS, calls / 3)));
    return { roundMs, cpuMs: (await cpuMicrosOf(target, () => run(calls))) / calls / 1000 };
  });
  print(`${title}, ${AGENTS} at once: CPU for each, ms`, column(rounds, 'cpuMs'));
  print('  and the most CPU in one round, ms', column(rounds, 'roundMs'), { joined: true });
  const overloads = (await targets[0].overloads()) - overloadsBefore;
  if (overloads > 0) console.log(`  tailspan gave up detail ${overloads} times.`);
  if (!AGENT_LOADS.includes(name)) return;
  results.push(
    { limit: LIMITS.agentRequest, load: name, value: ratioTo('pipe', column(rounds, 'cpuMs')) },
    { limit: LIMITS.agentRound, load: name, value: median(column(rounds, 'roundMs').tailspan) },
  );
}

const PARTS = {
  async 'token-delay'({ targets, upstream }) {
    const load = loadNamed('agent-400k');
    const chatSeconds = 1 + (CHAT_EVENTS * EVENT_INTERVAL_MS) / 1000;
    const p99 = async (target) => {
      // On a schedule: sent back to back, a slower proxy would be given less to do.
      const agents = times(chatSeconds * AGENT_REQUESTS_A_SECOND, (index) =>
        sleep((index * 1000) / AGENT_REQUESTS_A_SECOND).then(() => call(target, load)),
      );
      const [delays] = await Promise.all([
        staggered(CHATS, () => tokenDelays(target, CHAT_EVENTS)),
        ...agents,
      ]);
      return percentile(delays.flat(), 0.99);
    };
    const direct = { name: 'direct call', url: upstream.url, requests: 0 };
    const rounds = await interleaved([...withPipe(targets), direct], p99);
    print(
      `p99 delay of a token, ms (${CHATS} chats, beside ${AGENT_REQUESTS_A_SECOND} agent requests of 400 KB a second)`,
      rounds,
    );
    results.push({ limit: LIMITS.tokenDelay, value: ratioTo('pipe', rounds) });
  },

  async events({ targets }) {
    const cost = async (target) =>
      (await cpuMicrosOf(target, () => pacedStreams(target, EVENTS))) / (STREAMS * EVENTS);
    const title = `CPU for each event, µs (${STREAMS} streams, one event every ${EVENT_INTERVAL_MS} ms)`;
    const rounds = await interleaved(targets, cost);
    print(title, rounds);
    results.push({ limit: LIMITS.event, value: ratioTo('pipe', rounds) });
  },

  async requests({ targets }) {
    const load = (target) => closedLoop(SHORT_REQUESTS, 10, () => ask(target, { events: 0 }));
    const cost = async (target) => (await cpuMicrosOf(target, () => load(target))) / SHORT_REQUESTS;
    const rounds = await interleaved(targets, cost);
    print('CPU for each short request, µs (10 at once)', rounds);
    results.push({ limit: LIMITS.request, value: ratioTo('pipe', rounds) });
  },

  ...Object.fromEntries(Object.keys(LOADS).map((name) => [name, (context) => measureLoad(name, context)])),

  async latency({ targets, upstream }) {
    const firstTokenMs = async (target) => (await ask(target, { events: 1 })).firstTokenMs;
    const added = async (target) => {
      const [through, direct] = [[], []];
      for (let index = 0; index < 500; index++) {
        direct.push(await firstTokenMs({ name: 'upstream', url: upstream.url }));
        through.push(await firstTokenMs(target));
      }
      return median(through) - median(direct);
    };
    print('First token added over a direct call, ms at p50', await interleaved(targets, added), {
      ratios: false,
    });
  },

  async accuracy({ targets: [tailspan] }) {
    const error = async () => {
      const seen = await pacedStreams(tailspan, 100);
      await sleep(500);
      const recorded = new Map(tailspan.records().map(({ id, firstTokenMs }) => [id, firstTokenMs]));
      return percentile(
        seen.map(({ id, firstTokenMs }) => Math.abs(firstTokenMs - recorded.get(id))),
        0.99,
      );
    };
    print(
      `firstTokenMs against the client's clock, ms at p99 of ${STREAMS} streams`,
      await interleaved([tailspan], error),
    );
  },

  async pauses({ targets: [tailspan] }) {
    await Promise.all(times(100, (index) => ask(tailspan, { events: 3, model: `model-${index}` })));
    const headers = { accept: 'application/openmetrics-text' };
    const words = 'The quick brown fox said "hello".\n';
    const body = Buffer.from(bodyOf({ events: 1, prompt: words.repeat(1e7 / words.length) }));
    const actions = {
      idle: () => sleep(200),
      'scrape of 100 models': () =>
        new Promise((done) =>
          get(`${tailspan.adminUrl}/metrics`, { headers }, (reply) => reply.resume().on('end', done)),
        ),
      '10 MB prompt': () => ask(tailspan, { events: 1, body }),
    };
    const causes = Object.entries(actions).map(([name, action]) => ({ name, action }));
    const rounds = await interleaved(causes, ({ action }) => tailspan.busiestRoundMs(action));
    print("Most CPU in one round of tailspan's event loop, ms", rounds, { ratios: false });
  },

  async memory({ upstream }) {
    const tables = new Map(
      [400, 4000].map((count) => [count, Object.fromEntries(PEERS.map((name) => [name, []]))]),
    );
    for (const name of times(Math.ceil(ROUNDS / 3), () => PEERS).flat()) {
      const target = await startTarget(name, upstream.url);
      await closedLoop(200, 10, () => ask(target, { events: 2 }));
      await sleep(1500);
      const idleKb = target.residentKb();
      const open = [];
      for (const [count, rounds] of tables) {
        while (open.length < count) {
          open.push(...times(100, () => ask(target, { events: 10, hold: true })));
          await waitFor('open streams', () => upstream.held() === open.length);
        }
        await sleep(500);
        rounds[name].push((target.residentKb() - idleKb) / count);
      }
      upstream.release();
      await Promise.all(open);
      target.stop();
    }
    for (const [count, rounds] of tables) {
      print(`Resident memory for each of ${count} open streams, KB`, rounds, { ratios: false });
    }
    results.push({ limit: LIMITS.openStream, value: median(tables.get(4000).tailspan) });
  },

  async slot({ upstream }) {
    const database = process.env.BENCH_DATABASE;
    if (!database) {
      console.log('\nThe slot is left out: BENCH_DATABASE does not name a PostgreSQL database to write to.');
      return;
    }
    const capped = { upstreams: [{ name: 'default', url: upstream.url, maxConcurrent: 8 }] };
    const configs = {
      'no database': capped,
      'no slot needed': { database },
      'a slot': { database, ...capped },
    };
    const targets = [];
    for (const [name, config] of Object.entries(configs))
      targets.push({ ...(await startTarget('tailspan', upstream.url, config)), name });
    const rounds = await interleaved(targets, async (target) => {
      const firstTokens = [];
      for (let index = 0; index < 200; index++)
        firstTokens.push((await ask(target, { events: 1 })).firstTokenMs);
      return median(firstTokens);
    });
    for (const target of targets) target.stop();
    print('First token of calls sent back to back, ms at p50', rounds, { ratios: false });
    results.push({ limit: LIMITS.slot, value: median(rounds['a slot']) - median(rounds['no database']) });
  },

  report() {
    console.log('\nReading logs');
    const { status } = spawnSync(process.execPath, [fileURLToPath(new URL('report.mjs', import.meta.url))], {
      stdio: 'inherit',
    });
    if (status !== 0) throw new Error('The report benchmark failed.');
  },
};

const named = positionals.flatMap((part) => (Object.hasOwn(GROUPS, part) ? GROUPS[part] : part));
const chosen = named.length > 0 ? named : Object.keys(PARTS);
if (!chosen.every((part) => Object.hasOwn(PARTS, part))) {
  console.error(
    `The parts are: ${Object.keys(PARTS).join(', ')}. Groups of them: ${Object.keys(GROUPS).join(', ')}.`,
  );
  process.exit(2);
}
console.log(
  `Node ${process.version}, ${cpus().length} × ${cpus()[0].model}. Medians and ranges of ${ROUNDS} rounds.`,
);
if (!TARGET_NAMES.includes('nginx')) console.log('nginx is left out: it is not installed.');
if (!TARGET_NAMES.includes('portkey'))
  console.log('Portkey is left out: PORTKEY_GATEWAY does not name its start-server.js.');

process.once('SIGINT', () => process.exit(1));
const upstream = await startUpstream();
const targets = [];
for (const name of PEERS) targets.push(await startTarget(name, upstream.url));
const [tailspan] = targets;

// These parts have proxies of their own, whose spans must not be counted with these.
const [early, late] = [false, true].map((own) =>
  chosen.filter((part) => ['memory', 'slot', 'report'].includes(part) === own),
);
for (const part of early) await PARTS[part]({ targets, upstream });
if (tailspan.requests > 0) {
  await sleep(1500);
  const counts = [tailspan.records().filter(({ outcome }) => outcome === 'ok').length, upstream.spans()];
  console.log(
    `\nEvery reply was intact. ${tailspan.requests} requests gave ${counts[0]} records and ${counts[1]} spans.`,
  );
  if (counts.some((count) => count !== tailspan.requests)) process.exitCode = 1;
}
for (const target of targets) target.stop();
for (const part of late) await PARTS[part]({ upstream });
upstream.close();
if (!printVerdicts(results)) process.exitCode = 1;
