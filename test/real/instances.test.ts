// Three instances on one PostgreSQL act as one proxy, whatever happens to one of them or to the database.
import { rmSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, test } from 'vitest';
import { describeWith } from '../support/needs.ts';
import { NEEDS_POSTGRES, sql, startPostgres } from '../support/postgres.ts';
import { runCli, tempDir } from '../support/processes.ts';
import {
  answerChat,
  budget,
  CHAT,
  chat,
  event,
  listenOnLoopback,
  SSE,
  send,
  startProxy,
  startServe,
  startUpstream,
  until,
} from '../support/proxy.ts';

const slowly = (read) => until(() => sleep(50).then(read));
const three = (start) => Promise.all([0, 1, 2].map(start));
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const openAt = (upstream) => upstream.calls.filter(({ closed }) => !closed);
const hold = ({ response }) => response.writeHead(200, SSE).write(chat.token());
const finish = ({ response }) => response.end(chat.end());
const tasksCountedBy = async (instances) =>
  (await Promise.all(instances.map((one) => one.metrics()))).reduce(
    (total, { sum }) => total + (sum('tailspan_task_duration_seconds_count') ?? 0),
    0,
  );

/** Calls a tool three times, and then answers. */
function answerAsAgent({ body, response }) {
  const isLast = JSON.parse(body).messages.length > 6;
  const id = `call_${Math.random().toString(36).slice(2, 10)}A1b2C3d4`;
  const call = { index: 0, id, type: 'function', function: { name: 'search', arguments: '{}' } };
  const end = event({ choices: [{ index: 0, delta: {}, finish_reason: isLast ? 'stop' : 'tool_calls' }] });
  const output = isLast ? chat.token('Done.') : chat.delta({ tool_calls: [call] });
  response.writeHead(200, SSE).end(output + end + chat.usage(7, 2) + chat.done);
}

/** Sends each call to the next of `urls` as soon as the one before it has ended. */
async function runAgent(urls, { headers, messages = [{ role: 'user', content: 'Find it.' }] } = {}) {
  for (const url of urls) {
    const reply = await send(url, { headers, body: { ...CHAT, messages } }).done;
    const id = /call_\w+/.exec(reply.text())?.[0];
    const calls = [{ id, type: 'function', function: { name: 'search', arguments: '{}' } }];
    messages.push(
      { role: 'assistant', tool_calls: calls },
      { role: 'tool', tool_call_id: id, content: 'None.' },
    );
  }
  return messages;
}

describeWith(NEEDS_POSTGRES, 'three instances', () => {
  let postgres;
  beforeAll(async () => {
    postgres = await startPostgres();
  });

  /** Gives a function that starts `tailspan serve` on a database of its own. */
  async function deployment(upstream, more = {}) {
    const database = await postgres.newDatabase();
    const file = join(tempDir(), 'tailspan.yaml');
    writeFileSync(file, JSON.stringify({ database, upstreams: [{ name: 'gpu', ...upstream }], ...more }));
    return Object.assign(() => startServe(['--quiet', '--config', file]), { database });
  }

  /** In this process. They are stopped after the test, so that they burden no other. */
  async function startThree(context, upstream, settings = {}) {
    const url = settings.database?.url ?? (await postgres.newDatabase());
    const proxies = await three(() => startProxy(upstream, { settings: { database: { url }, ...settings } }));
    context.onTestFinished(() => Promise.all(proxies.map(({ app }) => app.stop(0))));
    return Object.assign(proxies, { database: url });
  }

  /** Until there are three rows, one of which matches `path`, and each instance has read them. */
  async function untilAllHaveSeen(database, path = '$') {
    const written = `select max(seen)::text as at from tailspan_slots
      having count(*) = 3 and bool_or(jsonb_path_exists(upstreams, $1))`;
    const { at } = await slowly(async () => (await sql(database, written, [path]))[0]);
    const readSince = 'select from tailspan_slots where seen > $1';
    await slowly(async () => (await sql(database, readSince, [at])).length === 3);
  }

  test('hold a cap of 8 at exactly 8, under overload and through a rolling restart', {
    timeout: 90_000,
  }, async (context) => {
    let [open, most] = [0, 0];
    let letGo;
    const allAreWaiting = new Promise((resolve) => {
      letGo = resolve;
    });
    const upstream = await startUpstream(async (call) => {
      most = Math.max(most, ++open);
      hold(call);
      await allAreWaiting;
      await sleep(120 + (upstream.calls.length % 7) * 10);
      open--;
      finish(call);
    });
    const serve = await deployment({ url: upstream.url, maxConcurrent: 8 });
    const instances = await three(serve);
    const replies = [];
    let isOver = false;
    context.onTestFinished(() => {
      isOver = true;
      for (const { child } of instances) child.kill('SIGKILL');
    });
    const clientsOf = (index) =>
      times(12, async () => {
        while (!isOver) {
          const instance = instances[index];
          instance.sent = (instance.sent ?? 0) + 1;
          replies.push(await send(instance.url, { agent: false }).done);
        }
      });
    const mostInNext = async (calls) => {
      const enough = upstream.calls.length + calls;
      await until(() => upstream.calls.length >= enough && most >= 8);
      return most;
    };
    const clients = clientsOf(0);
    await until(() => open >= 8);
    await untilAllHaveSeen(serve.database, '$.gpu ? (@.taken.* == 8 && @.longestWaitMs > 0)');
    clients.push(...clientsOf(1), ...clientsOf(2));
    letGo();
    // The one that had all the slots does not keep them.
    await until(() => instances.every(({ sent }) => sent > 24));
    // An instance that is kept from running, perhaps with the lock in its hand, makes the others' looks late.
    for (const { child } of instances) {
      child.kill('SIGSTOP');
      await sleep(300);
      child.kill('SIGCONT');
      await mostInNext(8);
    }
    expect(most).toBe(8);

    for (const [index, old] of [...instances].entries()) {
      most = 0;
      instances[index] = await serve();
      // As `preStop` does, so that what was sent to it has arrived.
      await mostInNext(8);
      old.child.kill('SIGTERM');
      expect(await old.exited).toBe(0);
      expect(await mostInNext(8)).toBe(8);
    }
    isOver = true;
    await Promise.all(clients);
    expect(most).toBe(8);
    expect(replies.filter(({ status, complete }) => status !== 200 || !complete)).toEqual([]);
  });

  test.for(['freeze', 'kill'])(
    'take their shares, fail no request and lose no line when the database meets a %s',
    { timeout: 90_000 },
    async (fault, context) => {
      const upstream = await startUpstream(hold);
      const proxies = await startThree(context, { url: upstream.url, maxConcurrent: 8 });
      await untilAllHaveSeen(proxies.database);
      await postgres[fault]();
      const replies = proxies.flatMap(({ url }) => times(4, () => send(url)));
      try {
        await until(() => upstream.calls.length === 9);
        await sleep(200);
        expect(upstream.calls).toHaveLength(9);
        for (let index = 0; index < 12; index++) finish(await upstream.next());
        for (const reply of replies) expect(await reply.done).toMatchObject({ status: 200, complete: true });
      } finally {
        await (fault === 'kill' ? postgres.start() : postgres.thaw());
      }
      await slowly(async () => (await sql(proxies.database, 'select from tailspan_records')).length === 12);

      // Once it is back, one instance can have the whole cap again.
      times(9, () => send(proxies[0].url));
      await until(() => openAt(upstream).length === 8);
      await sleep(100);
      expect(openAt(upstream)).toHaveLength(8);
    },
  );

  test('refuse at once only when the cap is full, and find a slot for a second attempt', async (context) => {
    const upstream = await startUpstream();
    const hedge = { after: 50, until: 'firstToken', limit: 1 };
    const [one, other] = await startThree(
      context,
      { url: upstream.url, maxConcurrent: 2, maxQueueWaitMs: 0 },
      { budgets: [budget({ hedge })] },
    );
    // While the database seems slow, as it may on a busy machine, an instance has only its share.
    const hedged = await until(async () => {
      const before = upstream.calls.length;
      const reply = send(one.url);
      await sleep(400);
      if (upstream.calls.length === before + 2) return reply;
      reply.close();
    });
    expect((await send(other.url).done).status).toBe(429);
    answerChat(upstream.calls.at(-1));
    expect((await hedged.done).status).toBe(200);
  });

  test('continue a stored reply on its replica, and a task on an instance that started later', async (context) => {
    const answerAs = (name) => {
      let count = 0;
      return ({ request, body, response }) => {
        if (!request.url.endsWith('/responses')) return answerAsAgent({ body, response });
        const holds = (JSON.parse(body).previous_response_id ?? name).includes(name);
        const output = [{ type: 'message', content: [{ type: 'output_text', text: 'Yes.' }] }];
        const reply = { id: `resp_${name}_${++count}`, object: 'response', status: 'completed', output };
        response
          .writeHead(holds ? 200 : 404, { 'content-type': 'application/json' })
          .end(JSON.stringify(reply));
      };
    };
    const [left, right] = await Promise.all(['left', 'right'].map((name) => startUpstream(answerAs(name))));
    const upstream = { url: left.url, furtherUrls: [right.url] };
    const proxies = await startThree(context, upstream);
    let previous;
    const goOnAt = async ({ url }) => {
      const body = { model: 'm', input: 'Go on.', previous_response_id: previous };
      const reply = await send(url, { path: '/v1/responses', body }).done;
      expect(reply.status).toBe(200);
      previous = JSON.parse(reply.text()).id;
    };
    for (let call = 0; call < 9; call++) await goOnAt(proxies[call % 3]);
    await until(() => proxies.every(({ records }) => records.length === 3));
    expect(new Set(proxies.flatMap(({ records }) => records.map(({ task }) => task))).size).toBe(1);

    const messages = await runAgent([proxies[0].url]);
    await proxies[0].app.stop(0);
    const later = await startProxy(upstream, { settings: { database: { url: proxies.database } } });
    context.onTestFinished(() => later.app.stop(0));
    await runAgent([later.url], { messages });
    const [before, after] = [proxies[0].records.at(-1), await later.nextRecord()];
    expect(after).toMatchObject({ task: before.task, replica: before.replica });
    const asked = left.calls.length + right.calls.length;
    await goOnAt(later);
    await goOnAt(later);
    expect(left.calls.length + right.calls.length).toBe(asked + 2);

    // With no word from the database, the replicas are asked in turn.
    postgres.freeze();
    try {
      for (let call = 0; call < 6; call++) await goOnAt([proxies[1], later][call % 2]);
    } finally {
      postgres.thaw();
    }
    const sought = await until(() =>
      proxies[1].records.concat(later.records).findLast(({ attempts }) => attempts),
    );
    expect(sought).toMatchObject({
      outcome: 'ok',
      status: 200,
      attempts: [{ error: '404', won: false }, { won: true }],
    });
    const kept = JSON.stringify(await sql(proxies.database, 'select entry from tailspan_journal'));
    expect(kept).not.toMatch(/Go on|Yes\.|Find it|call_/);
  });

  test.for([{}, { 'x-tailspan-task': 'named' }])(
    'tell what a call changed of a prompt that another instance carried, with the headers %j',
    async (headers, context) => {
      const proxies = await startThree(context, (await startUpstream(answerAsAgent)).url);
      const messages = [
        { role: 'system', content: 'It is 9:00.' },
        { role: 'user', content: 'Find it.' },
      ];
      const changes = [];
      for (const [index, time] of ['9:00', '9:01', '9:01'].entries()) {
        messages[0].content = `It is ${time}.`;
        await runAgent([proxies[index].url], { headers, messages });
        changes.push((await proxies[index].nextRecord()).promptChange);
      }
      expect(changes).toEqual([undefined, 'system', undefined]);
    },
  );

  test('go on joining tasks after the tables were emptied, as by a restore', async (context) => {
    const proxies = await startThree(context, (await startUpstream(answerAsAgent)).url);
    const urls = proxies.map(({ url }) => url);
    const tasksOf = async (content) => {
      await runAgent(urls, { messages: [{ role: 'user', content }] });
      const records = await Promise.all(proxies.map((proxy) => proxy.nextRecord()));
      return new Set(records.map(({ task }) => task)).size;
    };
    for (const content of ['One.', 'Two.', 'Three.']) expect(await tasksOf(content)).toBe(1);
    await sql(proxies.database, 'truncate tailspan_journal restart identity');
    expect(await tasksOf('After.')).toBe(1);
  });

  // From here on they mostly wait, and leave the server alone.
  test.concurrent('show a task whole, count it once and free the slots, after one is killed and its disk deleted', async (context) => {
    const { expect } = context;
    const upstream = await startUpstream((call) =>
      call.request.headers['x-hold'] ? hold(call) : answerAsAgent(call),
    );
    const serve = await deployment({ url: upstream.url, maxConcurrent: 8 }, { tasks: { idle: '5s' } });
    const [first, doomed, third] = await three(serve);
    const urls = [first.url, doomed.url, third.url, first.url];
    const traceId = 'ab'.repeat(16);
    // Both open with the same words.
    await Promise.all([
      runAgent(urls),
      runAgent(urls.toReversed(), { headers: { traceparent: `00-${traceId}-${'cd'.repeat(8)}-01` } }),
    ]);
    const callsIn = () =>
      sql(serve.database, `select coalesce(sum((task->'calls')::int), 0)::int as calls from tailspan_tasks`);
    await slowly(async () => (await callsIn())[0].calls === 8);
    await slowly(async () => (await sql(serve.database, 'select from tailspan_records')).length === 8);

    times(8, () => send(doomed.url, { headers: { 'x-hold': '1' } }));
    await until(() => openAt(upstream).length === 8);
    const held = `select from tailspan_slots where jsonb_path_exists(upstreams, '$.gpu.taken.* ? (@ == 8)')`;
    await slowly(async () => (await sql(serve.database, held)).length === 1);
    doomed.child.kill('SIGKILL');
    await doomed.exited;
    rmSync(join(doomed.cwd, '.tailspan'), { recursive: true });
    const waiting = send(third.url);

    const listed = await runCli(['tasks', '--json', '--database', serve.database]);
    const tasks = listed.stdout.trim().split('\n').map(JSON.parse);
    expect(tasks.map(({ calls }) => calls)).toEqual([4, 4]);
    expect(tasks.map(({ task }) => task)).toContain(traceId);
    for (const { adminUrl } of [first, third]) {
      for (const { task } of tasks) {
        const calls = await sql(serve.database, `select * from tailspan_records where line->>'task' = $1`, [
          task,
        ]);
        expect(new Set(calls.map(({ instance }) => instance)).size).toBe(3);
        const { steps } = await (await fetch(`${adminUrl}/api/requests/${calls[0].id}/task`)).json();
        expect(steps.map(({ line }) => line.id)).toEqual(expect.arrayContaining(calls.map(({ id }) => id)));
      }
    }

    expect((await waiting.done).status).toBe(200);
    const { queueMs } = await until(() => third.records().find((record) => record.queueMs > 1000));
    expect(queueMs).toBeLessThan(15_000);
    await slowly(async () => (await tasksCountedBy([first, third])) >= 2);
    expect(await sql(serve.database, `select from tailspan_tasks where task->'calls' <> '1'`)).toEqual([]);
    expect(await tasksCountedBy([first, third])).toBe(2);
    for (const { child } of [first, third]) child.kill('SIGKILL');
  }, 90_000);

  test.concurrent.for(['slow', 'full'])(
    'take their shares and fail no request when the database is %s',
    async (fault, context) => {
      const { expect } = context;
      const database = await postgres.newDatabase();
      let delayMs = 0;
      const relay = await listenOnLoopback(
        createServer((client) => {
          const server = connect(postgres.port, '127.0.0.1').on('error', () => {});
          client.on('close', () => server.destroy()).pipe(server);
          server.on('data', (chunk) => setTimeout(() => client.write(chunk), delayMs));
        }),
      );
      const upstream = await startUpstream(hold);
      const url = database.replace(`:${postgres.port}/`, `:${relay.port}/`);
      const proxies = await startThree(
        context,
        { url: upstream.url, maxConcurrent: 6 },
        { database: { url } },
      );
      await untilAllHaveSeen(database);
      const tables = ['slots', 'journal', 'tasks', 'records'];
      const refuseWrites = (table) =>
        `create trigger no_room before insert on tailspan_${table} execute function no_room()`;
      if (fault === 'slow') delayMs = 150;
      else {
        await sql(
          database,
          `create function no_room() returns trigger language plpgsql as 'begin raise disk_full; end'`,
        );
        for (const table of tables) await sql(database, refuseWrites(table));
        // Each finds out when it next says what it holds.
        await sleep(1500);
      }
      const replies = proxies.flatMap((proxy) => times(3, () => send(proxy.url)));
      await until(() => upstream.calls.length >= 6);
      await sleep(200);
      expect(upstream.calls).toHaveLength(6);
      for (let index = 0; index < 9; index++) finish(await upstream.next());
      for (const reply of replies) expect(await reply.done).toMatchObject({ status: 200, complete: true });
      delayMs = 0;
      for (const table of tables) await sql(database, `drop trigger if exists no_room on tailspan_${table}`);
      await slowly(async () => (await sql(database, 'select from tailspan_records')).length === 9);
    },
  );

  async function startReceiver(everyMs) {
    const receiver = await startUpstream(({ response }) => response.end());
    const heard = () => receiver.calls.map(({ body }) => JSON.parse(body));
    return { heard, notify: [{ url: receiver.url, format: 'json', everyMs }] };
  }

  test.concurrent('notify of stalls as one, with a link that opens on any of them', async (context) => {
    const { expect } = context;
    const upstream = await startUpstream(hold);
    const { heard, notify } = await startReceiver(700);
    const proxies = await startThree(context, upstream.url, {
      notify,
      publicUrl: 'https://tailspan.example.com',
      budgets: [budget({ stall: { gapMs: 50 } })],
    });
    await slowly(async () => (await sql(proxies.database, 'select from tailspan_notifiers')).length === 3);
    const replies = proxies.map(({ url }) => times(4, () => send(url)));
    await until(() => heard().at(-1)?.total === 12);
    expect(heard().filter(({ count, total }) => count === total)).toHaveLength(1);
    expect(heard().reduce((sum, { count }) => sum + count, 0)).toBe(12);
    const { id, url } = heard()[0];
    expect(url).toBe(`https://tailspan.example.com/#id=${id}`);
    for (const { adminUrl } of proxies)
      await slowly(async () => (await fetch(`${adminUrl}/api/requests/${id}`)).status === 200);

    // It is not over while a stream of any instance is still stalled.
    const [{ instance: oldest }] = await sql(
      proxies.database,
      'select * from tailspan_notifiers order by since',
    );
    const kept = proxies.findIndex(({ stalls }) => stalls[0].instance !== oldest);
    for (const reply of replies.toSpliced(kept, 1).flat()) reply.close();
    await sleep(2000);
    expect(heard().map(({ type }) => type)).not.toContain('resolved');
    for (const reply of replies[kept]) reply.close();
    await until(() => heard().at(-1).type === 'resolved');
    expect(heard().filter(({ type }) => type === 'resolved')).toMatchObject([{ total: 12 }]);
  });

  test.concurrent('notify of a move to the fallback once', async (context) => {
    const { expect } = context;
    const upstream = await startUpstream(({ response }) => response.writeHead(500).end());
    const standby = await startUpstream(answerChat);
    const { heard, notify } = await startReceiver(60_000);
    const fallback = { url: standby.url, headers: {}, models: null, keys: null, afterMs: false };
    const proxies = await startThree(context, { url: upstream.url, fallback }, { notify });
    await slowly(async () => (await sql(proxies.database, 'select from tailspan_notifiers')).length === 3);
    for (const { url } of proxies) for (let call = 0; call < 8; call++) await send(url).done;
    const moved = `select from tailspan_notifiers where standing->'moved' <> '[]'`;
    await slowly(async () => (await sql(proxies.database, moved)).length === 3);
    await slowly(async () => (await sql(proxies.database, 'select from tailspan_news')).length === 0);
    await until(() => heard().length > 0);
    await sleep(200);
    expect(heard().map(({ type }) => type)).toEqual(['moved']);
  });

  test.concurrent('an instance whose database is wrongly named has the whole cap, and notifies for itself', async (context) => {
    const { expect } = context;
    const upstream = await startUpstream(hold);
    const { heard, notify } = await startReceiver(60_000);
    const settings = {
      database: { url: postgres.urlOf('misspelt') },
      notify,
      budgets: [budget({ stall: { gapMs: 50 } })],
    };
    const proxy = await startProxy({ url: upstream.url, maxConcurrent: 3 }, { settings });
    context.onTestFinished(() => proxy.app.stop(0));
    times(4, () => send(proxy.url));
    await until(() => heard().length > 0 && upstream.calls.length >= 3);
    expect(upstream.calls).toHaveLength(3);
  });
});
