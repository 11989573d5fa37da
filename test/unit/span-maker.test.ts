import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { SpanMaker } from '../../src/telemetry/spans/span-maker.ts';
import { ROOT } from '../support/needs.ts';

const ended = [];
const maker = new SpanMaker({ onStart() {}, onEnd: (span) => ended.push(span) });
const PLACE = {
  traceId: 'a'.repeat(32),
  span: { id: 'b'.repeat(16) },
  parent: null,
  startedAtEpochMs: 0,
  origin: 'https://gpu-1',
};
const UNKNOWN = { model: null, upstream: null, app: null, replica: null, firstTokenMs: null, silentMs: null };
const timesOf = ({ startTime, endTime }) => [startTime, endTime].map(([s, ns]) => s * 1000 + ns / 1e6);

function stallSpan(kind, soFar = {}) {
  const stall = {
    ...UNKNOWN,
    id: 'id',
    budget: 'chat',
    kind,
    atMs: 9000.5,
    limitMs: 333.3,
    cause: 'provider',
  };
  const record = { ...UNKNOWN, outcome: null, ageMs: 9000.5, stalls: [stall], stalledNow: [kind], ...soFar };
  maker.stall(PLACE, stall, record, { windowMs: 2000 });
  return ended.pop();
}

const secondAttempt = { reason: 'slow', startMs: 4000, stalls: [{ kind: 'first_token', atMs: 9000.5 }] };

test.each([
  ['first_token', {}, 0],
  ['first_token', { attempts: [{ reason: 'first', startMs: 5, stalls: [] }, secondAttempt] }, 4000],
  ['gap', { firstTokenMs: 100, silentMs: 500.5 }, 8500],
  ['trickle', { firstTokenMs: 100 }, 7000.5],
  ['client', {}, 8667.2],
  ['total', { firstTokenMs: 100, silentMs: 5 }, 0],
])('the span of a %s stall with %j starts at %d ms', (kind, soFar, startMs) => {
  expect(timesOf(stallSpan(kind, soFar))).toEqual([startMs, 9000.5]);
});

test("a stall of which nothing is known has each column that the dashboard's table selects", () => {
  const dashboard = readFileSync(join(ROOT, 'grafana/tailspan-stalls.json'), 'utf8');
  const selected = /select\(([^)]*)\)/.exec(dashboard)[1].split(/,\s*/);
  const { attributes } = stallSpan('first_token');
  expect(selected).toContain('span.tailspan.stall.text');
  for (const column of selected) {
    const value = attributes[column.replace(/^span\./, '')];
    expect(typeof value === 'string' || Number.isInteger(value), column).toBe(true);
  }
});

test('each attempt is a child of the request, whose server is the replica that answered', () => {
  const common = { firstTokenMs: null, error: null, stalls: [], sent: true, won: false };
  const attempts = [
    {
      ...common,
      replica: 'gpu-1:443',
      reason: 'first',
      startMs: 1,
      totalMs: 3,
      outcome: 'unreachable',
      error: 'ECONNREFUSED',
    },
    { ...common, replica: 'gpu-2:80#2', reason: 'first', startMs: 3, totalMs: 700, outcome: 'cancelled' },
    {
      ...common,
      replica: '[::1]:8000',
      reason: 'slow',
      startMs: 500,
      totalMs: 900,
      outcome: 'ok',
      won: true,
    },
  ];
  const times = { firstTokenMs: 700, lastTokenMs: 890, flushMs: 900, totalMs: 900 };
  const record = {
    ...times,
    api: 'openai.chat',
    model: 'm',
    outcome: 'ok',
    replica: '[::1]:8000',
    stalls: [],
    attempts,
  };
  maker.request(PLACE, record);
  for (const attempt of attempts) maker.attempt(PLACE, record, attempt);
  const [request, ...children] = ended.splice(0);
  const serverOf = ({ attributes }) => [attributes['server.address'], attributes['server.port']];
  expect([request.spanContext().spanId, ...serverOf(request)]).toEqual([PLACE.span.id, '::1', 8000]);
  expect(
    children.map((span) => [...serverOf(span), ...timesOf(span), span.attributes['error.type']]),
  ).toEqual([
    ['gpu-1', 443, 1, 3, 'ECONNREFUSED'],
    ['gpu-2', 80, 3, 700, undefined],
    ['::1', 8000, 500, 900, undefined],
  ]);
  expect(
    children.map(({ name, parentSpanContext, status }) => [name, parentSpanContext.spanId, status.code]),
  ).toEqual([2, 0, 0].map((code) => ['attempt', PLACE.span.id, code]));
});
