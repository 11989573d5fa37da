import { constants, deflateRawSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { socketProtocolFor } from '../../src/protocols/websocket/registry.ts';
import { ByteAllowance } from '../../src/proxy/byte-allowance.ts';
import { metered } from '../support/metered.ts';
import { until } from '../support/proxy.ts';
import { closing, frame, live, PATHS, realtime, responses } from '../support/websocket.ts';

const CEILINGS = { firstTokenMs: 1000, gapMs: 1000 };

/** A socket's meter with no socket. In `client(…)` and `server(…)` a number lets that many milliseconds pass. */
function socketAt(path, { sharedBytes = 1 << 20, headers = {}, ceilings = CEILINGS } = {}) {
  const { clock, meter, records, stalls, unmeasured } = metered(ceilings);
  const start = { method: 'GET', path, upstreamPath: path, upstream: 'default', origin: null, inFlight: 1 };
  const allowance = new ByteAllowance(sharedBytes);
  const handshake = meter.open({ ...start, dialect: null, header: (name) => headers[name] });
  const socket = handshake.openSocket({
    protocol: socketProtocolFor(path),
    query: '?model=m-voice',
    allowance,
    inFlight: () => 1,
    onAbort() {},
    onFailed() {},
    onQuiet() {},
  });
  const side =
    (from) =>
    (...steps) => {
      for (const step of steps) {
        if (typeof step === 'number') clock.advance(step);
        else
          socket.observe(
            from,
            Buffer.isBuffer(step) ? step : frame(step, { mask: from === 'client' }),
            clock.now(),
          );
      }
    };
  const turns = async (count) => {
    await until(() => records.length >= count);
    return records.toSorted((a, b) => a.at.localeCompare(b.at));
  };
  return {
    socket,
    client: side('client'),
    server: side('server'),
    turns,
    records,
    stalls,
    unmeasured,
    allowance,
  };
}

describe('Responses', () => {
  const { create, created, delta, completed } = responses;

  test('a client that closes the socket has stalled only if its turn had waited past the patience', async () => {
    for (const [waitMs, stalls] of [
      [19_000, []],
      [21_000, [{ kind: 'first_token', limitMs: 20_000 }]],
    ]) {
      const { client, turns } = socketAt(PATHS.responses, { ceilings: {} });
      client(60_000, create(), waitMs, frame('', { opcode: 8, mask: true }));
      expect(await turns(1)).toMatchObject([{ outcome: 'client_closed', stalls }]);
    }
  });

  test('each turn is timed from its own create, and the idle time between is no stall', async () => {
    const { client, server, turns, stalls } = socketAt(PATHS.responses);
    client(60_000, create());
    server({ type: 'codex.rate_limits' }, 50, created(), 250, delta(), 40, delta(), 10, completed(), 60_000);
    client(create({ previous_response_id: 'resp_1' }));
    server(
      created('resp_2'),
      100,
      delta(),
      500,
      frame('', { opcode: 9 }),
      3500,
      delta(),
      completed('resp_2'),
    );
    expect(await turns(2)).toMatchObject([
      {
        api: 'openai.responses',
        transport: 'websocket',
        at: '2026-07-27T00:01:00.000Z',
        model: 'm',
        responseModel: 'm-1',
        responseId: 'resp_1',
        stream: true,
        outcome: 'ok',
        headersMs: 50,
        firstTokenMs: 300,
        maxGapMs: 40,
        totalMs: 350,
        inputTokens: 7,
        outputTokens: 2,
        stalls: [],
      },
      { firstTokenMs: 100, maxGapMs: 4000, outcome: 'ok' },
    ]);
    expect(stalls).toMatchObject([{ kind: 'gap' }]);
  });

  test('a tool result continues its task, and the headers of the handshake hold for each turn', async () => {
    const { client, server, turns } = socketAt(PATHS.responses, { headers: { 'x-tailspan-app': 'codex' } });
    client(create());
    const item = { type: 'function_call', call_id: 'c', name: 'add' };
    server(
      created(),
      { type: 'response.output_item.added', output_index: 0, item },
      10,
      completed(),
      150_000,
    );
    client(
      create({ previous_response_id: 'resp_1', input: [{ type: 'function_call_output', output: '4' }] }),
    );
    server(created('resp_2'), completed('resp_2'));
    const [first, second] = await turns(2);
    expect(second).toMatchObject({ task: first.id, taskSource: 'inferred', app: 'codex' });
    expect(first.tools).toEqual(['add']);
  });

  test('lanes run side by side, and a turn is not late while its lane is busy', async () => {
    const { client, server, turns, stalls } = socketAt(PATHS.responses);
    const [a, b] = [{ stream_id: 'a' }, { stream_id: 'b' }];
    client(create(a), 1, create(b), 1, create(a));
    server(
      created('b1', b),
      100,
      delta(b),
      completed('b1', b),
      created('a1', a),
      600,
      delta(a),
      900,
      delta(a),
    );
    server(completed('a1', a), created('a2', a), 800, delta(a), completed('a2', a));
    expect(await turns(3)).toMatchObject([
      { responseId: 'a1', firstTokenMs: 702 },
      { responseId: 'b1', firstTokenMs: 101 },
      { responseId: 'a2', firstTokenMs: 2400 },
    ]);
    expect(stalls).toEqual([]);
  });

  test('a warm-up is not timed, and a steered response has a successor', async () => {
    const { client, server, turns, stalls } = socketAt(PATHS.responses);
    client(create({ generate: false }));
    server(created(), 3000, completed());
    client(create(), { type: 'response.steer' });
    const steered = { id: 'resp_2', status: 'incomplete', incomplete_details: { reason: 'steered' } };
    server(created('resp_2'), { type: 'response.steer.accepted' }, 10, {
      type: 'response.incomplete',
      response: steered,
    });
    server(10, created('resp_3'), 200, delta(), completed('resp_3'));
    expect(await turns(3)).toMatchObject([
      { timed: false, outcome: 'ok' },
      { outcome: 'ok', finishReason: 'steered' },
      { outcome: 'ok', model: 'm', firstTokenMs: 200 },
    ]);
    expect(stalls).toEqual([]);
  });

  test('an error ends its turn and no other, even when a failure repeats it', async () => {
    const { client, server, turns } = socketAt(PATHS.responses);
    client(create());
    server(created(), 1, { type: 'error', status: 429, error: { code: 'rate_limit_exceeded' } });
    client(create());
    server(
      { type: 'response.failed', response: { id: 'resp_1' } },
      created('resp_2'),
      delta(),
      completed('resp_2'),
    );
    expect(await turns(2)).toMatchObject([
      { outcome: 'upstream_error', error: 'rate_limit_exceeded' },
      { outcome: 'ok' },
    ]);
  });

  test.each([
    ['server', { outcome: 'truncated', error: 'close_1000' }],
    ['client', { outcome: 'client_closed', error: null }],
  ])('a turn that the %s closes on is not ok', async (from, expected) => {
    const socket = socketAt(PATHS.responses);
    socket.client(create());
    socket.server(created(), delta(), 500);
    socket[from](closing(1000, { mask: from === 'client' }));
    expect(await socket.turns(1)).toMatchObject([{ ...expected, maxGapMs: 500 }]);
  });

  test('a slow upload and a client that does not read are not held against the provider', async () => {
    const { socket, client, server, turns, stalls } = socketAt(PATHS.responses);
    const asked = frame(create(), { mask: true });
    client(asked.subarray(0, 20), 3000, asked.subarray(20));
    server(500, delta());
    socket.setClientBlocked(true);
    server(3000, completed(), 100);
    socket.setClientBlocked(false);
    expect(await turns(1)).toMatchObject([
      { uploadMs: 3000, firstTokenMs: 3500, clientBlockedMs: 3100, flushMs: 6600 },
    ]);
    expect(stalls).toEqual([]);
  });
});

describe('Realtime', () => {
  const { speechStarted, speechStopped, create, created, sound, transcript, done } = realtime;

  test('the wait runs from the end of speech to the first sound', async () => {
    const { server, turns, stalls } = socketAt(PATHS.realtime);
    const heard = { type: 'conversation.item.input_audio_transcription.delta', delta: 'Hello' };
    server(
      speechStarted,
      5000,
      speechStopped,
      50,
      heard,
      created(),
      150,
      transcript(),
      200,
      sound(),
      80,
      sound(),
      done(),
    );
    expect(await turns(1)).toMatchObject([
      {
        api: 'openai.realtime',
        model: 'm-voice',
        outcome: 'ok',
        firstTokenMs: 400,
        firstContentMs: 400,
        maxGapMs: 80,
        inputTokens: 120,
        cachedTokens: 64,
        outputTokens: 40,
      },
    ]);
    expect(stalls).toEqual([]);
  });

  test('speech that gets no answer is a stall', () => {
    const { server, stalls } = socketAt(PATHS.realtime);
    server(speechStopped, created(), 1200);
    expect(stalls).toMatchObject([{ kind: 'first_token', model: 'm-voice' }]);
  });

  test('a user who cuts in, or goes on speaking, is no stall and no failure', async () => {
    const { server, turns, stalls } = socketAt(PATHS.realtime);
    const cancelled = (details) => ({ status: 'cancelled', status_details: details, usage: null });
    server(speechStopped, 100, speechStarted, 5000, speechStopped, created(), sound(), 100, speechStarted);
    server(
      done('r1', cancelled({ reason: 'turn_detected' })),
      5000,
      speechStopped,
      created('r2'),
      done('r2', cancelled()),
    );
    expect(await turns(3)).toMatchObject([
      { outcome: 'ok', finishReason: 'interrupted', timed: false, outputTokens: null },
      { outcome: 'ok', finishReason: 'turn_detected', outputTokens: null },
      { outcome: 'ok', finishReason: 'interrupted', outputTokens: null },
    ]);
    expect(stalls).toEqual([]);
  });

  test.each([
    { audio: { input: { turn_detection: { create_response: false } } } },
    { turn_detection: { create_response: false } },
    { type: 'transcription' },
  ])('speech awaits no answer in the session %j', (session) => {
    const { socket, server, stalls } = socketAt(PATHS.realtime);
    server({ type: 'session.updated', session }, speechStopped, 5000);
    expect([stalls, socket.isIdle()]).toEqual([[], true]);
  });

  test('nothing is due while the server is slow to confirm a cut', async () => {
    const { client, server, turns, stalls } = socketAt(PATHS.realtime);
    server(speechStopped, created(), sound(), speechStarted, 3000, done('r1', { status: 'cancelled' }));
    server(speechStopped, created('r2'), sound('r2'));
    client({ type: 'response.cancel' }, 3000);
    server(done('r2', { status: 'cancelled' }));
    expect(await turns(2)).toMatchObject(Array(2).fill({ outcome: 'ok', maxGapMs: null }));
    expect(stalls).toEqual([]);
  });

  test('a create that the server drops does not take the response of the next', async () => {
    const { client, server, turns } = socketAt(PATHS.realtime);
    client(create(), 3000, create());
    server(created(), 200, sound(), done());
    expect(await turns(2)).toMatchObject([
      { timed: true, firstTokenMs: null, stalls: [{ kind: 'first_token' }] },
      { firstTokenMs: 200, stalls: [] },
    ]);
  });

  test('responses outside the conversation run side by side', async () => {
    const { client, server, turns } = socketAt(PATHS.realtime);
    client(create(), 1, create({ response: { conversation: 'none' } }));
    server(created('aside', { conversation_id: null }), created('main'), 100);
    server({ type: 'response.output_text.delta', response_id: 'aside', delta: 'Hi' }, 100, sound('main'));
    server(
      done('aside'),
      done('main', { status: 'failed', status_details: { error: { code: 'overloaded' } } }),
    );
    expect(await turns(2)).toMatchObject([
      { responseId: 'main', firstTokenMs: 201, outcome: 'upstream_error', error: 'overloaded' },
      { responseId: 'aside', firstTokenMs: 100, outcome: 'ok' },
    ]);
  });

  test('only an error about its create ends a turn', async () => {
    const { client, server, turns } = socketAt(PATHS.realtime);
    const error = (details) => ({ type: 'error', error: details });
    client(create(), 1, create({ event_id: 'mine' }));
    server(
      error({ code: 'response_cancel_not_active' }),
      error({ event_id: 'another', code: 'invalid_value' }),
    );
    server(
      created(),
      error({ event_id: 'mine', code: 'conversation_already_has_active_response' }),
      sound(),
      done(),
    );
    expect(await turns(2)).toMatchObject([
      { outcome: 'ok' },
      { error: 'conversation_already_has_active_response' },
    ]);
  });

  test('the answer to a tool result continues the task', async () => {
    const { client, server, turns } = socketAt(PATHS.realtime);
    const item = { type: 'function_call', call_id: 'c', name: 'look' };
    server(
      speechStopped,
      created(),
      { type: 'response.output_item.added', response_id: 'r1', item },
      done(),
      10,
    );
    client({ type: 'conversation.item.create', item: { type: 'function_call_output' } }, create());
    server(created('r2'), done('r2'), 10, speechStopped, created('r3'), done('r3'));
    const [first, second, third] = await turns(3);
    expect([second.task, third.task]).toEqual([first.id, third.id]);
    expect(first.tools).toEqual(['look']);
  });
});

describe('Gemini Live', () => {
  const { setup, ask, content, sound, generated, usage, complete } = live;
  const transcript = content({ outputTranscription: { text: 'Hi' } });

  test.each([
    ['client', ask],
    ['client', { client_content: { turn_complete: true } }],
    ['client', { realtimeInput: { activityEnd: {} } }],
    ['client', { realtime_input: { text: 'Hello' } }],
    ['server', { voiceActivity: { voiceActivityType: 'ACTIVITY_END' } }],
    ['server', { voiceActivity: { type: 'ACTIVITY_END' } }],
  ])('a turn runs from the %s’s %j to the end of generation, not of playback', async (from, start) => {
    const socket = socketAt(PATHS.live);
    socket.client(setup(), { clientContent: { turnComplete: false } }, 5000);
    socket[from](start);
    socket.server(
      100,
      transcript,
      200,
      frame(sound, { opcode: 2 }),
      50,
      sound,
      generated,
      4000,
      transcript,
      complete(usage),
    );
    expect(await socket.turns(1)).toMatchObject([
      {
        api: 'gemini.live',
        model: 'm-live',
        outcome: 'ok',
        firstTokenMs: 300,
        maxGapMs: 50,
        totalMs: 350,
        inputTokens: 30,
        outputTokens: 15,
      },
    ]);
    expect(socket.stalls).toEqual([]);
  });

  test('with no mark of its start a turn has no first token, and its gaps still count', async () => {
    const { client, server, turns } = socketAt(PATHS.live);
    client(setup(), { realtimeInput: { audio: { data: 'AAAA' } } });
    server(5000, sound, 2000, sound, complete(), 20, usage);
    expect(await turns(1)).toMatchObject([
      {
        firstTokenMs: null,
        firstContentMs: null,
        headersMs: null,
        maxGapMs: 2000,
        outputTokens: 15,
        stalls: [{ kind: 'gap' }],
      },
    ]);
  });

  test('the end of a turn that was cut into is not taken for that of the next', async () => {
    const { client, server, turns, stalls } = socketAt(PATHS.live);
    const interrupted = content({ interrupted: true });
    client(setup(), ask);
    server(sound, 10);
    client(ask);
    server(20, interrupted, complete(usage), 100, sound, generated, 3000);
    client(ask);
    server(interrupted, complete(usage), 200, sound, complete(usage));
    expect(await turns(3)).toMatchObject([
      { outcome: 'ok', finishReason: 'interrupted' },
      { outcome: 'ok', finishReason: 'generationComplete', firstTokenMs: 120, inputTokens: 30 },
      { outcome: 'ok', firstTokenMs: 200 },
    ]);
    expect(stalls).toEqual([]);
  });

  test('after a tool call the wait is the client’s, until the last result', async () => {
    const { client, server, turns, stalls } = socketAt(PATHS.live);
    const result = (id) => ({ toolResponse: { functionResponses: [{ id, response: {} }] } });
    client(setup(), ask);
    server(100, { toolCall: { functionCalls: ['a', 'b'].map((id) => ({ id, name: 'look', args: {} })) } });
    client(5000, result('a'), 5000, result('b'));
    server(200, sound, complete(usage));
    const [first, second] = await turns(2);
    expect(first).toMatchObject({ outcome: 'ok', finishReason: 'toolCall', totalMs: 100, tools: ['look'] });
    expect(second).toMatchObject({ firstTokenMs: 200, task: first.id });
    expect(stalls).toEqual([]);
  });

  test('history, a silent tool result and speech that cuts in await no output', () => {
    const { client, server, stalls } = socketAt(PATHS.live);
    client(setup({ historyConfig: { initialHistoryInClientContent: true } }), ask, 3000);
    client({ toolResponse: { functionResponses: [{ scheduling: 'SILENT' }] } }, 3000, ask);
    server(sound);
    client({ realtimeInput: { activityStart: {} } }, 3000);
    expect(stalls).toEqual([]);
    client({ realtimeInput: { activityEnd: {} } }, 200);
    expect(stalls).toMatchObject([{ kind: 'gap' }]);
  });

  test('a close code is its error, unless the turn was only playing', async () => {
    for (const [steps, expected] of [
      [[sound], { outcome: 'upstream_error', error: 'close_1011' }],
      [[sound, generated], { outcome: 'ok', error: null }],
    ]) {
      const { client, server, turns } = socketAt(PATHS.live);
      client(setup(), ask);
      server(...steps, closing(1011));
      expect(await turns(1)).toMatchObject([expected]);
    }
  });
});

describe('slow work that a turn has announced', () => {
  const tools = [{ type: 'function', name: 'f' }];
  const session = { type: 'session.update', session: { tools } };
  test.each([
    ['responses', [responses.create()], 60],
    ['responses', [responses.create({ tools })], 240],
    ['responses', [responses.create({ model: 'gpt-5' })], 240],
    ['responses', [responses.create({ service_tier: 'flex' })], 900],
    ['realtime', [realtime.create()], 60],
    ['realtime', [session, realtime.create()], 240],
    ['realtime', [session, realtime.create({ response: { tools: [] } })], 60],
    ['realtime', [realtime.create({ response: { tools } })], 240],
    ['live', [live.setup(), live.ask], 60],
    ['live', [live.setup({ tools }), live.ask], 240],
  ])('%s, after %j, may wait %d s', (api, messages, seconds) => {
    const { client, stalls } = socketAt(PATHS[api], { ceilings: {} });
    client(...messages, seconds * 1000 + 500);
    expect(stalls).toMatchObject([{ kind: 'first_token', limitMs: seconds * 1000 }]);
  });
});

describe('what cannot be read', () => {
  const { create, created, delta, completed } = responses;
  const deflated = (text, finishFlush = constants.Z_SYNC_FLUSH) => {
    const bytes = deflateRawSync(text, { finishFlush });
    const payload =
      finishFlush === constants.Z_SYNC_FLUSH
        ? bytes.subarray(0, -4)
        : Buffer.concat([bytes, Buffer.alloc(1)]);
    return frame(payload, { rsv1: true });
  };

  test('one message of junk is counted, and the turn goes on', async () => {
    const { client, server, turns, unmeasured } = socketAt(PATHS.responses);
    client(create());
    server(created(), 'not JSON', 100, delta(), completed());
    expect(await turns(1)).toMatchObject([{ outcome: 'ok', firstTokenMs: 100, timed: true }]);
    expect(unmeasured).toEqual(['malformed']);
  });

  test('a message that inflates without end is given up', async () => {
    const { client, server, turns, unmeasured } = socketAt(PATHS.responses, { sharedBytes: 8 << 20 });
    const megabyte = deflateRawSync(Buffer.alloc(1 << 20, 'x'), { finishFlush: constants.Z_FULL_FLUSH });
    client(create());
    server(frame(Buffer.concat(Array(130).fill(megabyte)), { rsv1: true }));
    expect(await turns(1)).toMatchObject([{ timed: false, finishReason: 'unmeasured' }]);
    expect(unmeasured).toEqual(['oversized']);
  });

  test('compressed messages keep their stamps, also after a final block', async () => {
    const { client, server, turns, stalls } = socketAt(PATHS.responses);
    client(create());
    server(
      100,
      deflated(JSON.stringify(delta()), constants.Z_FINISH),
      900,
      deflated(JSON.stringify(delta())),
      completed(),
      5000,
    );
    expect(await turns(1)).toMatchObject([
      { outcome: 'ok', firstTokenMs: 100, maxGapMs: 900, totalMs: 1000 },
    ]);
    expect(stalls).toEqual([]);
  });

  test.each([
    ['malformed', 'another protocol', ({ server }) => server('hello')],
    ['malformed', 'bytes that are no frames', ({ server }) => server(Buffer.from([0x83, 0]))],
    ['encoding', 'broken compression', ({ server }) => server(frame(Buffer.alloc(9, 0xff), { rsv1: true }))],
    [
      'overload',
      'an unfinished message past the shared bound',
      ({ client }) =>
        client(frame(JSON.stringify(create({ input: Array(30).fill('x'.repeat(1e5)) }))).subarray(0, -1)),
    ],
    ['overload', 'too many open turns', ({ client }) => client(...Array(100).fill(create()))],
  ])('is counted as %s, judges no turn and holds no memory: %s', async (reason, _name, act) => {
    const sharedBytes = 2 << 20;
    const socket = socketAt(PATHS.responses, { sharedBytes });
    socket.client(create());
    act(socket);
    expect((await socket.turns(1))[0]).toMatchObject({
      timed: false,
      finishReason: 'unmeasured',
      outputTokens: null,
    });
    socket.client(create(), 5000);
    expect([socket.unmeasured, socket.stalls, socket.socket.isIdle()]).toEqual([[reason], [], false]);
    expect([socket.allowance.take(sharedBytes), socket.allowance.take(1)]).toEqual([true, false]);
  });
});
