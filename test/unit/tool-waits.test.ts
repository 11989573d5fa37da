import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { buildReport } from '../../src/analysis/report.ts';
import { runsOf, runText } from '../../src/explain/task-time.ts';
import { TaskTracker } from '../../src/measure/tasks/task-tracker.ts';
import { decodeReply } from '../support/decoding.ts';
import { fakeClock } from '../support/fake-clock.ts';
import { atMs, requestRecord } from '../support/log-lines.ts';
import { metered } from '../support/metered.ts';
import { describeWith, shared } from '../support/needs.ts';
import { CHAT, chat } from '../support/proxy.ts';

const MINUTE = 60_000;
const user = (content) => ({ role: 'user', content });
const toolCall = (id, name = 'run_tests') => ({ id, type: 'function', function: { name, arguments: '{}' } });
const calling = (...calls) => chat.delta({ tool_calls: calls.map((call, index) => ({ index, ...call })) });
const usedTool = (id) => [
  { role: 'assistant', content: null, tool_calls: [toolCall(id)] },
  { role: 'tool', tool_call_id: id, content: 'result' },
];

function setUp(tasks) {
  const rig = metered({}, tasks);
  const ask = (messages, reply = chat.token('ok'), headers = {}) => {
    const stream = rig.open({ ...CHAT, messages }, { headers });
    rig.clock.advance(100);
    stream.write(reply + chat.end());
    stream.end();
    return rig.records.at(-1);
  };
  return { ...rig, ask };
}

describe('a task whose last reply called a tool', () => {
  test('stays open for an hour, and for two minutes after its answer', () => {
    const { ask, clock, tasks } = setUp();
    const first = ask([user('a')], calling(toolCall('c1')));
    clock.advance(59 * MINUTE);
    expect(ask([user('a'), ...usedTool('c1')]).task).toBe(first.id);
    clock.advance(2 * MINUTE + 1000);
    expect(tasks).toMatchObject([{ calls: 2, totalMs: 59 * MINUTE + 200 }]);
    expect(clock.pendingTimers()).toBe(0);
  });

  test.each([
    [undefined, 60 * MINUTE],
    [5000, 5000],
  ])('with tasks.idle %s is over after %i ms', (idleMs, overMs) => {
    const { ask, clock, tasks } = setUp({ infer: true, idleMs });
    ask([user('a')], calling(toolCall('c1')), { 'x-tailspan-task': 'job' });
    clock.advance(overMs - 1000);
    expect(tasks).toEqual([]);
    clock.advance(2000);
    expect(tasks).toMatchObject([{ id: 'job' }]);
  });

  test('is counted once at shutdown, as is any other open task', () => {
    const { ask, clock, tasks, meter } = setUp();
    ask([user('a')], calling(toolCall('c1')), { 'x-tailspan-task': 'waiting' });
    clock.advance(3 * MINUTE);
    ask([user('b')], undefined, { 'x-tailspan-task': 'fresh' });
    ask([user('alone')]);
    meter.close();
    meter.close();
    expect(tasks.map(({ id }) => id)).toEqual(['waiting', 'fresh']);
  });

  test('is not taken for a run with the same prompt that was abandoned earlier', () => {
    const { ask, clock } = setUp();
    ask([user('a')], calling(toolCall('0')));
    clock.advance(10 * MINUTE);
    const again = ask([user('a')], calling(toolCall('0')));
    expect(ask([user('a'), ...usedTool('0')]).task).toBe(again.id);
  });
});

describe('the names of tools', () => {
  test('are kept once each, at most eight, and only if they look like names', () => {
    const { ask } = setUp();
    const toolsOf = (...names) =>
      ask([user('a')], calling(...names.map((name) => toolCall('c', name)))).tools;
    expect(toolsOf('read', 'mcp.fs:read-2', 'read', 'my address is…', 'x'.repeat(65))).toEqual([
      'read',
      'mcp.fs:read-2',
      'other',
    ]);
    expect(toolsOf(...'abcdefghij')).toEqual([...'abcdefgh']);
    expect(ask([user('a')])).not.toHaveProperty('tools');
  });

  const call = { function: { name: 'look', arguments: '{}' } };
  test.each([
    [
      '/v1/chat/completions',
      { choices: [{ message: { function_call: call.function }, finish_reason: 'stop' }] },
    ],
    [
      '/v1/responses',
      {
        object: 'response',
        status: 'completed',
        output: [
          { type: 'mcp_call', name: 'hosted', arguments: '{}' },
          { type: 'function_call', call_id: 'c', ...call.function },
        ],
      },
    ],
    [
      '/v1/responses',
      {
        object: 'response',
        status: 'completed',
        output: [{ type: 'shell_call', call_id: 'c', action: { commands: ['ls'] } }],
      },
      'shell',
    ],
    [
      '/v1/messages',
      {
        type: 'message',
        content: [
          { type: 'server_tool_use', id: 's', name: 'hosted', input: {} },
          { type: 'tool_use', id: 'c', name: 'look', input: {} },
        ],
      },
    ],
    [
      '/v1beta/models/m:generateContent',
      { candidates: [{ content: { parts: [{ functionCall: { name: 'look' } }] } }] },
    ],
    [
      '/v1beta/interactions',
      {
        status: 'requires_action',
        steps: [
          { type: 'mcp_server_tool_call', name: 'hosted' },
          { type: 'function_call', id: 'c', name: 'look' },
        ],
      },
    ],
    [
      '/model/m/converse',
      {
        output: {
          message: {
            content: [
              { toolUse: { type: 'server_tool_use', name: 'hosted' } },
              { toolUse: { toolUseId: 'c', name: 'look' } },
            ],
          },
        },
        stopReason: 'tool_use',
      },
    ],
    ['/api/chat', { message: { tool_calls: [call] }, done: true }],
    ['/v2/chat', { message: { tool_calls: [{ id: 'c', ...call }] }, finish_reason: 'TOOL_CALL' }],
  ])("are read from %s, without the provider's own", async (path, reply, name = 'look') => {
    const { tools } = await decodeReply(JSON.stringify(reply), { path, type: 'application/json' });
    expect(tools).toEqual([name]);
  });
});

describe("where a task's time went", () => {
  const call = (startMs, totalMs, fields) =>
    requestRecord({ task: 'job', at: atMs(startMs), totalMs, ...fields });
  const toolFindings = (lines) => buildReport(lines).findings.filter(({ kind }) => kind === 'slowTool');

  test('calls that overlap count once, and a pause follows the one that ended last', () => {
    const [run] = runsOf(
      [call(0, 9000, { tools: ['a', 'b'] }), call(1000, 2000), call(20_000, 1000)],
      [],
      undefined,
    );
    expect(runText(run)).toBe(
      "The task's longest part was the wait for the tools a and b after call 1: 11 s of 21 s. " +
        'Its 3 calls took 10 s of model time, with 11 s between calls.',
    );
  });

  test('a report blames no tool that is quick, that the model outlasts, or that holds up only short tasks', () => {
    const run = (task, callMs, waitMs) => [
      call(0, callMs, { task, tools: ['a'] }),
      call(callMs + waitMs, callMs, { task }),
    ];
    expect(toolFindings(run('x', 100, 1500))).toEqual([]);
    expect(toolFindings(run('x', 20_000, 30_000))).toEqual([]);
    expect(toolFindings([...run('x', 100, 5000), ...run('y', 20_000, 100)])).toEqual([]);
    expect(toolFindings(run('x', 100, 5000))).toMatchObject([{ name: 'a' }]);
  });

  const slowRun = [call(0, 100, { app: 'agent', tools: ['a'] }), call(5100, 100, { app: 'agent' })];

  test("another app's longer tasks do not hide a slow tool", () => {
    const batch = [0, 20_100].map((startMs) => call(startMs, 20_000, { app: 'batch', task: 'other' }));
    expect(toolFindings([...slowRun, ...batch])).toMatchObject([{ name: 'a' }]);
  });

  test("a slow tool is told before one pause of the proxy's", () => {
    const chats = Array.from({ length: 40 }, (_, index) => {
      const loopLagMs = index === 20 ? 400 : 0;
      return call(index * 100, 60 + loopLagMs, { task: null, firstTokenMs: 50 + loopLagMs, loopLagMs });
    });
    const { findings } = buildReport([...slowRun, ...chats]);
    expect(findings.map(({ kind }) => kind)).toEqual(['slowTool', 'proxyPause']);
  });
});

describeWith({ data: ['agent-traces/calls.csv'] }, 'real coding-agent conversations', () => {
  test('keep over 99% of their tool results in their task, live and in a report', () => {
    const rows = readFileSync(shared('agent-traces/calls.csv'), 'utf8')
      .trim()
      .split('\n')
      .slice(1)
      .map((line) => line.split(','));
    const { ask, clock, tasks, records, meter, dropped } = setUp();
    let [messages, results, kept] = [[], 0, 0];
    for (const [index, [trace, , , waitS, , , , , bringsResult, stop]] of rows.entries()) {
      const continues = rows[index - 1]?.[0] === trace;
      const isResult = continues && bringsResult === '1';
      const next = rows[index + 1];
      // Where the stop reason was not recorded, the next call tells.
      const callsTool = stop === '' ? next?.[0] === trace && next[8] === '1' : stop === 'tool_use';
      // A frozen clock runs its timers once, and not for each half second of the wait.
      clock.freeze(Number(waitS) * 1000);
      clock.advance(500);
      // Only the latest turns are sent, so each result is known by the id of its call.
      messages = [user(trace), ...(isResult ? usedTool(`call_A${1e7 + index - 1}`) : [user(`${index}`)])];
      const before = records.at(-1);
      const { task } = ask(messages, callsTool ? calling(toolCall(`call_A${1e7 + index}`)) : undefined);
      if (!isResult || waitS === '') continue;
      results++;
      if (task === before.task && tasks.at(-1)?.id !== task) kept++;
    }
    meter.close();
    expect(results).toBeGreaterThan(5900);
    expect(kept / results).toBeGreaterThan(0.99);
    expect(buildReport(records, { findings: false }).groups[0].measures.task.n).toBe(tasks.length);
    expect(dropped).toEqual([]);
  });
});

test('past the bound on tasks that await a tool, the oldest are counted and nothing is dropped', () => {
  const [clock, counted, dropped] = [fakeClock(), [], []];
  const tracker = new TaskTracker({
    clock,
    losses: { dropped: (...loss) => dropped.push(loss) },
    idleMs: () => undefined,
    onTask: ({ id }) => counted.push(id),
  });
  const record = requestRecord({ taskSource: 'header', tools: ['submit'] });
  for (let index = 0; index < 25_002; index++) {
    tracker.callOpened(`${index}`);
    tracker.callFinished(`${index}`, record, 0);
  }
  clock.advance(3 * MINUTE);
  expect({ counted, dropped }).toEqual({ counted: ['0', '1'], dropped: [] });
});
