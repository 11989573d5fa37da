// A seeded mix of faults on three replicas, one of them dead, under both kinds of hedge, with and without a
// fallback. For a long run:
//   CHAOS_REQUESTS=100000 CHAOS_SEED=7 npm test -- chaos
import { Agent } from 'node:http';
import { setTimeout as pause } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { afterEach, expect, test, vi } from 'vitest';
import { seededRandom } from '../../src/core/random.ts';
import { ByteAllowance } from '../../src/proxy/byte-allowance.ts';
import { ReplicaSet } from '../../src/proxy/replicas/replica-set.ts';
import { fallbackAt } from '../support/fallback.ts';
import { freePort } from '../support/processes.ts';
import { budget, CHAT, chat, event, SSE, send, startProxy, startUpstream, until } from '../support/proxy.ts';

const REQUESTS = Number(process.env.CHAOS_REQUESTS ?? 800);
const SEED = Number(process.env.CHAOS_SEED ?? 1);
const CLIENTS = 24;
const SLOTS = 16;
const ENDINGS = [...Array(14).fill('end'), 'reset', 'cut', 'error event', 'status', 'hang', 'hang'];

function chooser(...seeds) {
  const random = seededRandom(seeds.reduce((mixed, seed) => mixed * 1009 + seed, SEED));
  return (...choices) => choices[Math.floor(random() * choices.length)];
}

/** What attempt `nth` of request `index` does. Every token names the attempt, so that a mix of two would show. */
function attemptPlan(index, nth) {
  const pick = chooser(index, nth + 1);
  const ending = pick(...ENDINGS);
  const tokens = Array(pick(...(ending === 'end' ? [1, 3, 20] : [0, 0, 2]))).fill(
    chat.token(`${index}.${nth}`),
  );
  const last = { end: [chat.end()], 'error event': [event({ error: { code: 'busy' } })] }[ending] ?? [];
  return {
    ending,
    status: ending === 'status' ? pick(400, 429, 500) : 200,
    pieces: [...tokens, ...last],
    delayMs: pick(0, 0, 5, 60),
  };
}

afterEach(() => vi.restoreAllMocks());

test.each(['no', 'a'])(
  `with %s fallback, ${REQUESTS} requests each get one attempt's exact bytes and one record`,
  {
    timeout: 60_000 + 30 * REQUESTS,
  },
  async (article) => {
    const [taken, givenBack] = ['take', 'giveBack'].map((name) => vi.spyOn(ByteAllowance.prototype, name));
    const setReplicas = vi.spyOn(ReplicaSet.prototype, 'set');
    const bodiesSeen = new Map();
    async function misbehave({ request, response, body }, atFallback) {
      const index = Number(request.headers['x-request-id']);
      const nth = bodiesSeen.get(index)?.push({ body, atFallback, key: request.headers.authorization });
      if (nth === undefined) return;
      const { ending, status, pieces, delayMs } = attemptPlan(index, nth - 1);
      await pause(delayMs);
      response.writeHead(status, { ...SSE, 'x-attempt': nth - 1 });
      for (const piece of pieces)
        await new Promise((resolve) => setImmediate(resolve, response.write(piece)));
      if (ending === 'reset') response.socket?.destroy();
      else if (ending !== 'hang') response.end();
    }
    const mocks = [];
    for (const at of [0, 1, 2])
      mocks.push(await startUpstream(() => misbehave(mocks[at].calls.pop(), at === 2)));
    const lent = { headers: { authorization: 'theirs' }, keys: ['ours'], afterMs: 55 };
    const stall = { firstTokenMs: 300, gapMs: 300, totalMs: 1500, action: 'abort' };
    // On a slow machine every request is slow before it fails, so a failure gets budgets that do not look at the time.
    const budgets = ['firstToken', 'end'].flatMap((until) =>
      Object.entries({ [until]: 40, [`patient-${until}`]: 60_000 }).map(([name, after]) =>
        budget({ name, match: { model: name }, stall, hedge: { after, until, limit: 0.4 } }),
      ),
    );
    const waiting = new Map();
    const proxy = await startProxy(
      {
        url: `http://127.0.0.1:${await freePort()}`,
        furtherUrls: mocks.slice(0, 2).map(({ url }) => url),
        fallback: article === 'a' ? fallbackAt(mocks[2].url, lent) : null,
        maxConcurrent: SLOTS,
      },
      {
        settings: { budgets },
        sinks: [{ name: 'chaos', onRecord: (record) => waiting.get(record.task)?.(record) }],
      },
    );

    const agent = new Agent({ keepAlive: true });
    const faults = [];
    const reasons = new Set();
    let started = 0;
    let sentTwice = 0;
    let rescued = 0;
    // No second attempt starts while requests queue, as they do when a replica rests. So a few clients send the last 300.
    async function runClient(_, clientIndex) {
      while (started < REQUESTS - (clientIndex < SLOTS / 2 ? 0 : 300)) {
        const index = started++;
        const pick = chooser(index, 0);
        const [unsafe, leaves, gzip] = [1, 2, 3].map(() => pick(true, ...Array(7).fill(false)));
        const padding = 'x'.repeat(pick(0, 0, 0, 400_000));
        const text = JSON.stringify({
          ...CHAT,
          model: pick(...budgets.map(({ name }) => name), 'plain'),
          background: unsafe,
          padding,
        });
        const body = gzip ? gzipSync(text) : Buffer.from(text);
        const headers = {
          'x-request-id': index,
          authorization: pick('ours', 'stranger'),
          'x-tailspan-task': `t${index}`,
          'content-encoding': gzip ? 'gzip' : 'identity',
        };
        const mayMove = article === 'a' && headers.authorization === 'ours';
        const bodies = [];
        bodiesSeen.set(index, bodies);
        const recorded = new Promise((resolve) => waiting.set(`t${index}`, resolve));
        const client = send(proxy.url, { headers, body, agent });
        // Nobody leaves before the proxy has the request, or there would rightly be no record.
        if (leaves)
          void until(() => bodies.length > 0 || client.status)
            .then(() => pause(pick(0, 50)))
            .then(() => client.response?.complete || client.close());
        // Where no budget aborts a hang, the client gives up.
        const patience = setTimeout(
          () => bodies.length > 0 && client.close(),
          text.includes('"plain"') ? 500 : 30_000,
        );
        if (text.includes('"plain"')) void until(() => bodies.length > 0).then(() => patience.refresh());
        const [record] = await Promise.all([recorded, client.done]);
        clearTimeout(patience);
        waiting.delete(record.task);
        bodiesSeen.delete(index);
        proxy.records.length = proxy.stalls.length = 0;

        const check = (holds, rule) => holds || faults.push({ rule, index, record });
        const sent = record.attempts?.filter((attempt) => attempt.sent) ?? [];
        const nth = client.headers?.['x-attempt'];
        const whole = nth === undefined ? null : attemptPlan(index, Number(nth)).pieces.join('');
        const got =
          record.outcome === 'aborted'
            ? client.text().replace(/data: \{"error".*tailspan.*\n\n$/, '')
            : client.text();
        check(whole === null || whole.startsWith(got), "the bytes are one attempt's");
        check(record.outcome !== 'ok' || !client.complete || got === whole, 'ok is whole');
        check(
          bodies.every((seen) => seen.body.equals(body)),
          'each attempt has the whole request',
        );
        check(
          bodies.every(({ atFallback, key }) =>
            atFallback ? mayMove && key === 'theirs' : key === headers.authorization,
          ),
          'each side has its own key',
        );
        check(
          Math.max(bodies.length, sent.length) <= (unsafe ? 1 : (record.model === 'plain' ? 1 : 2) + mayMove),
          'not sent too often',
        );
        check((record.attempts?.filter(({ won }) => won).length ?? 0) <= 1, 'one winner');
        check(
          record.outcome !== 'rejected' && record.error !== 'ECONNREFUSED',
          'the dead replica is skipped',
        );
        if (sent.filter(({ replica }) => replica !== 'fallback').length === 2) sentTwice++;
        if (record.replica === 'fallback' && record.outcome === 'ok') rescued++;
        if (sent[1]?.won) reasons.add(`${record.budget.replace('patient-', '')} ${sent[1].reason}`);
      }
    }
    await Promise.all(Array.from({ length: CLIENTS }, runClient));
    expect(faults.slice(0, 3)).toEqual([]);
    expect([...reasons]).toEqual(
      expect.arrayContaining(['firstToken slow', 'firstToken failed', 'end slow', 'end failed']),
    );
    expect(rescued > 0).toBe(article === 'a');
    expect(sentTwice).toBeLessThanOrEqual(10 * budgets.length + 0.4 * REQUESTS);

    agent.destroy();
    await until(() => mocks.every(({ sockets }) => sockets.size === 0));
    const { sum } = await proxy.metrics();
    const bytesOf = (calls) => calls.reduce((total, [bytes]) => total + bytes, 0);
    expect({
      requests: sum('tailspan_requests_total'),
      open: sum('tailspan_open_streams'),
      internal: sum('tailspan_unmeasured_total', { reason: 'internal' }),
      held: bytesOf(taken.mock.calls) - bytesOf(givenBack.mock.calls),
    }).toEqual({ requests: REQUESTS, open: 0, internal: 0, held: 0 });
    const loads = setReplicas.mock.calls[0][0].map(({ load }) => [
      load.open,
      load.slotsTaken,
      load.health.tester !== null,
    ]);
    expect(loads).toEqual(Array(3).fill([0, 0, false]));
  },
);
