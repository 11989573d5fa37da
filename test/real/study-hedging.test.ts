// Replays the study through the real meter and race. A second attempt takes as long as that model's next call did.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { expect, test } from 'vitest';
import { formatDuration } from '../../src/core/format.ts';
import { DEFAULT_HEDGE, DEFAULT_UPSTREAM } from '../../src/core/settings.ts';
import { dialectFor } from '../../src/protocols/dialects/registry.ts';
import { ByteAllowance } from '../../src/proxy/byte-allowance.ts';
import { Forwarder } from '../../src/proxy/forwarder.ts';
import { Hedging } from '../../src/proxy/hedge/hedging.ts';
import { Routes } from '../../src/proxy/routes.ts';
import { UploadBrake } from '../../src/proxy/upload-brake.ts';
import { metered } from '../support/metered.ts';
import { describeWith, ROOT } from '../support/needs.ts';
import { CHAT, chat, SSE } from '../support/proxy.ts';
import { studyCalls } from '../support/study.ts';

const PATH = '/v1/chat/completions';
const MODELS = ['mistral-3-14B', 'llama-4-maverick', 'openai-gpt-oss-120b'];
/** The study asked for at most this many tokens, and its stalled call has no count of its own. */
const MAX_TOKENS = 64;

/** Stands in for a connection: plays one call on the clock, with its tokens evenly spaced. */
function play(clock, { firstTokenMs, totalMs, outputTokens }, handler) {
  const controller = { rawHeaders: [] };
  const write = (text) => handler.onResponseData(controller, Buffer.from(text));
  const tokens = firstTokenMs === null ? 0 : (outputTokens ?? MAX_TOKENS);
  const times = Array.from(
    { length: tokens },
    (_, index) => firstTokenMs + (index && (index * (totalMs - firstTokenMs)) / (tokens - 1)),
  );
  let cancel;
  const step = (index) => {
    cancel = clock.after(Math.max(0, (times[index] ?? totalMs) - (times[index - 1] ?? 0)), () => {
      if (index === 0) handler.onResponseStart(controller, 200, { ...SSE, 'transfer-encoding': 'chunked' });
      write(index < tokens ? chat.token() : chat.end());
      if (index < tokens) step(index + 1);
      else handler.onResponseEnd(controller, {});
    });
  };
  step(0);
  return { destroy: () => cancel(), release() {} };
}

async function replay(calls, hedge) {
  const { clock, meter, budgets, records } = metered();
  budgets[0].hedge = hedge;
  const context = {
    clock,
    uploadBrake: new UploadBrake(),
    bufferBytes: new ByteAllowance(1e9),
    hedging: new Hedging(() => budgets),
  };
  const routes = new Routes(clock, {});
  routes.set([{ ...DEFAULT_UPSTREAM, url: 'http://127.0.0.1:1' }]);
  const route = routes.find(PATH);
  for (const index of calls.keys()) {
    let next = index;
    route.load.replicas.all[0].pool.send = (_request, handler) =>
      play(clock, calls[next++ % calls.length], handler);
    const body = Buffer.from(JSON.stringify(CHAT));
    const incoming = Object.assign(Readable.from([body]), {
      headers: { 'content-length': body.length },
      rawHeaders: [],
    });
    const start = {
      method: 'POST',
      path: PATH,
      upstreamPath: PATH,
      dialect: dialectFor('POST', PATH),
      header: () => undefined,
    };
    const request = meter.open(start);
    const onEnd = () => {
      forwarder.cancel();
      request.observe({ type: 'finished', ending: 'delivered', error: null });
    };
    const forwarder = new Forwarder({ ...start, incoming, query: '', route, meter: request }, context, {
      onHead() {},
      onData() {},
      whenWritten: (done) => done(),
      onEnd,
    });
    forwarder.read();
    while (next === index) await new Promise(setImmediate);
    while (records.length === index) {
      clock.runNextTimer();
      await new Promise(process.nextTick);
    }
  }
  return records;
}

const p99 = (values) => values.toSorted((a, b) => a - b)[Math.ceil(0.99 * values.length) - 1];
const firstOutputMs = ({ firstTokenMs, totalMs }) => firstTokenMs ?? totalMs;
const totalsOf = (records) => records.map(({ totalMs }) => totalMs);
const shareHedged = (records) =>
  `${((100 * records.filter(({ attempts }) => attempts).length) / records.length).toFixed(1)}%`;

describeWith({ data: ['study/calls.csv'] }, "the study's calls under hedge", () => {
  test.each(MODELS)('%s gives the figures in the manual', async (model) => {
    const calls = studyCalls().filter((call) => call.model === model);
    const atFirstToken = await replay(calls, DEFAULT_HEDGE);
    const atEnd = await replay(calls, { ...DEFAULT_HEDGE, until: 'end', after: 'p95' });
    const onStall = await replay(calls, { ...DEFAULT_HEDGE, until: 'end', after: false });
    const longest = totalsOf(calls).indexOf(Math.max(...totalsOf(calls)));
    const row = (...cells) =>
      `| \`${model}\` | ${cells.map((cell) => (typeof cell === 'number' ? formatDuration(cell) : cell)).join(' | ')} |`;
    const rows = [
      row(p99(calls.map(firstOutputMs)), p99(atFirstToken.map(firstOutputMs)), shareHedged(atFirstToken)),
      row(
        calls[longest].totalMs,
        onStall[longest].totalMs,
        shareHedged(onStall),
        atEnd[longest].totalMs,
        shareHedged(atEnd),
      ),
    ];
    expect(new Set([...atFirstToken, ...atEnd, ...onStall].map(({ outcome }) => outcome))).toEqual(
      new Set(['ok']),
    );
    const manual = readFileSync(join(ROOT, 'docs/hedging.md'), 'utf8').split('\n');
    expect(manual.filter((line) => line.startsWith(`| \`${model}\``))).toEqual(rows);
  });
});
