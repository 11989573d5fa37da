import { describe, expect, test } from 'vitest';
import { OUTCOMES, STALL_KINDS } from '../../src/core/record.ts';
import { ticketText } from '../../src/explain/ticket.ts';
import { whyOf } from '../../src/explain/why.ts';
import { requestRecord } from '../support/log-lines.ts';

const stall = (kind, atMs, limitMs = 1500, cause = null) => ({ kind, atMs, limitMs, cause });
const why = (fields, budget) => whyOf(requestRecord(fields), budget);
const objective = (measure, limitMs, quantile = 'p95') => ({ objectives: [{ measure, quantile, limitMs }] });
const LATE = { firstTokenMs: 6000, totalMs: 6500, stalls: [stall('first_token', 1500)] };
const GAP = { firstTokenMs: 100, maxGapAtMs: 200, maxGapMs: 6100, lastTokenMs: 6400, totalMs: 6400 };
const attempt = (fields) => ({
  replica: 'a:1',
  reason: 'first',
  startMs: 0,
  sent: true,
  stalls: [],
  ...fields,
});
const second = (fields) => attempt({ replica: 'b:1', startMs: 800, won: true, ...fields });

describe('a stalled request', () => {
  test.each([
    ['provider', LATE, 'The provider took 6 s to send its first token; the ceiling is 1.5 s.'],
    [
      'queue',
      { ...LATE, queueMs: 5000 },
      "6 s, with 5 s in tailspan's own queue and 1 s waiting for the provider",
    ],
    ['connect', { ...LATE, connectMs: 5900 }, 'with 5.9 s opening a connection'],
    ['proxy', { ...LATE, loopLagMs: 5800 }, 'with 5.8 s in a pause of tailspan itself'],
    ['proxy', { ...LATE, connectMs: 5900, loopLagMs: 5800 }, 'with 5.8 s in a pause of tailspan itself'],
    [
      'provider',
      { ...LATE, uploadMs: 5990, connectMs: 5, stalls: [stall('first_token', 1600, 1500, 'provider')] },
      'The provider took 6 s to send its first token',
    ],
    [
      'provider',
      { ...LATE, uploadMs: 5990, uploadHeldMs: 3990, stalls: [stall('first_token', 3500, 1500, 'provider')] },
      '4 s waiting for the provider and 2 s waiting for the client',
    ],
    ['provider', { ...LATE, uploadMs: 4000 }, '4 s waiting for the client and 2 s waiting for the provider'],
    [
      'provider',
      { ...LATE, queueMs: 1600, stalls: [stall('first_token', 1500, 1500, 'queue')] },
      '4.4 s waiting for the provider',
    ],
    [
      'provider',
      {
        ...GAP,
        stalls: [stall('gap', 1700)],
        timeline: [
          [100, 1],
          [200, 6],
          [6300, 7],
        ],
      },
      'The provider sent about 6 tokens and then nothing for 6.1 s; the ceiling is 1.5 s.',
    ],
    ['proxy', { ...GAP, loopLagMs: 6000, stalls: [stall('gap', 6200)] }, 'tailspan itself paused for 6 s'],
    [
      'provider',
      { ...GAP, loopLagMs: 5000, stalls: [stall('gap', 5300, 1500, 'provider')] },
      'nothing for 6.1 s',
    ],
    [
      'client',
      { clientBlockedMs: 9000, totalMs: 9500, stalls: [stall('client', 2000)] },
      'stopped reading, and held the reply up for 9 s',
    ],
    [
      'client',
      { uploadMs: 4000, clientBlockedMs: 0, totalMs: 4500, stalls: [stall('client', 1600)] },
      'stopped sending its request, which was whole only after 4 s',
    ],
    [
      'client',
      { clientBlockedMs: 8000, totalMs: 9500, stalls: [stall('total', 9000, 9000)] },
      'with 8 s waiting for the client',
    ],
    [
      'provider',
      { totalMs: 1600, outcome: 'aborted', stalls: [stall('first_token', 1500)] },
      'sent nothing for 1.6 s; the ceiling is 1.5 s. tailspan ended it',
    ],
  ])('is put down to the %s (%#)', (cause, fields, text) => {
    expect(why(fields)).toEqual({ cause, text: expect.stringContaining(text) });
  });

  test.each([
    [8000, 'about 9 tokens and then nothing for 2 s (its longest gap was 6.1 s)'],
    [10_000, 'about 10 tokens and then nothing for 1.7 s (its longest gap was 6.1 s)'],
  ])('a gap flagged at %i ms is not mistaken for a longer silence that thinking allowed', (atMs, text) => {
    const timeline = [
      [200, 1],
      [6300, 2],
      [6400, 9],
      [8400, 10],
    ];
    const fields = { ...GAP, lastTokenMs: 8400, totalMs: 10_100, timeline, stalls: [stall('gap', atMs)] };
    expect(why(fields).text).toBe(`The provider sent ${text}; the ceiling is 1.5 s.`);
  });

  test('a trickle gives the pace of its slow stretch, not of the whole reply', () => {
    const timeline = [
      [100, 1],
      [200, 300],
      [300, 600],
      [1300, 601],
      [2300, 602],
      [3300, 603],
      [4300, 604],
      [4400, 900],
    ];
    const { text } = why({ timeline, outputTokens: 900, stalls: [stall('trickle', 3400, 333.3)] });
    expect(text).toBe(
      "The provider's tokens only trickled: about 4 tokens in 4 s, or 1 a second; the floor is 3 a second.",
    );
  });

  test('a log without ceilings and timelines still gets its figures', () => {
    expect(why({ ...GAP, stalls: [{ kind: 'gap', atMs: 1700 }] })).toEqual({
      cause: 'provider',
      text: 'The provider sent nothing for 6.1 s in the middle of its reply, from 200 ms in.',
    });
  });
});

test.each([
  [
    'provider',
    { outcome: 'upstream_error', status: 429, error: '429' },
    'answered with status 429 after 1 s',
  ],
  ['provider', { outcome: 'upstream_error', error: 'overloaded_error' }, 'sent an error (overloaded_error)'],
  [
    'provider',
    { outcome: 'truncated', lastTokenMs: 900, outputTokens: 9 },
    'broke off after 1 s and about 9 tokens',
  ],
  [
    'connect',
    { outcome: 'unreachable', error: 'CONNECT_TIMEOUT' },
    'Opening a connection to the provider failed',
  ],
  ['provider', { outcome: 'unreachable', error: 'ECONNRESET' }, 'dropped the connection'],
  ['proxy', { outcome: 'unreachable', error: 'EMFILE' }, 'tailspan itself'],
  ['queue', { outcome: 'rejected', error: 'queue_timeout', queueMs: 990 }, "990 ms in tailspan's own queue"],
  ['client', { outcome: 'client_closed', totalMs: 300 }, 'The client left after 300 ms.'],
  [
    'queue',
    { outcome: 'client_closed', totalMs: 8000, queueMs: 7990 },
    "in tailspan's own queue. The client left",
  ],
  ['provider', { outcome: 'client_closed', totalMs: 8000 }, 'sent nothing for 8 s. The client left'],
  [
    'client',
    { outcome: 'client_closed', totalMs: 8000, transport: 'http' },
    'before its whole request had come',
  ],
  ['proxy', { outcome: 'shutdown' }, 'shut down'],
  ['proxy', { ...GAP, loopLagMs: 6000 }, 'tailspan itself paused for 6 s'],
  [
    'provider',
    { attempts: [attempt(), second({ reason: 'slow' })] },
    'at a:1, was slow, so a second went to b:1 after 800 ms and won.',
  ],
  [
    'connect',
    { attempts: [attempt({ sent: false, error: 'ECONNREFUSED' }), second({ reason: 'failed' })] },
    'got no connection (ECONNREFUSED)',
  ],
  [
    null,
    { attempts: [attempt({ won: true }), second({ reason: 'slow', won: false })] },
    'but the first won.',
  ],
  [null, { firstTokenMs: 200 }, 'It took 1 s; the first token came after 200 ms.'],
])('a request that never stalled has the cause %s (%#)', (cause, fields, text) => {
  expect(why(fields)).toEqual({ cause, text: expect.stringContaining(text) });
});

test('a late first token is not laid on the attempt that won', () => {
  const { text } = why(
    { firstTokenMs: 900, attempts: [attempt(), second({ reason: 'slow' })] },
    objective('firstToken', 500),
  );
  expect(text).toContain('The first token took 900 ms, of which the attempt that won needed 100 ms');
});

test('a missed objective is explained with its budget, or known by its timeline', () => {
  const slow = { firstTokenMs: 900, queueMs: 700 };
  expect(why(slow).cause).toBe(null);
  expect(why(slow, objective('firstToken', 900)).cause).toBe(null);
  expect(why(slow, objective('firstToken', 500))).toEqual({
    cause: 'queue',
    text: expect.stringContaining('the objective for the first token is 500 ms.'),
  });
  expect(why({ ...slow, timeline: [[900, 1]] }).cause).toBe('queue');
  expect(why({ firstTokenMs: 100, committedMs: 950 }, objective('firstToken', 500)).text).toContain(
    'hedging held the reply until 950 ms',
  );
});

test('a record that lacks any or all of its figures never gives a hole in a sentence', () => {
  for (const outcome of [...OUTCOMES, null, 'from_a_later_release']) {
    for (const kind of [...STALL_KINDS, 'from_a_later_release', null]) {
      const full = { ...GAP, outcome, queueMs: 0, ageMs: 0, outputTokens: 0, stalls: kind ? [{ kind }] : [] };
      const keys = Object.keys(full).filter((key) => key !== 'stalls' && key !== 'outcome');
      for (const gone of [...keys.map((key) => [key]), keys]) {
        const record = { ...full, ...Object.fromEntries(gone.map((key) => [key, null])) };
        expect(ticketText(record)).not.toMatch(/NaN|undefined|null|Infinity| -[ ,.;]|^\n/);
      }
    }
  }
});

test("a ticket has the provider's ids and leaves out the names of the app and the task", () => {
  const attempts = [attempt({ providerRequestId: 'req_a' }), second({ providerRequestId: 'req_b' })];
  const text = ticketText(
    requestRecord({ ...LATE, attempts, providerRequestId: 'req_b', app: 'acme', task: 'acme' }),
  );
  expect(text).toMatch(
    /^The first token took 6 s.*Provider request id: +req_b.*2026-07-27T08:00:00.000Z.*req_a/s,
  );
  expect(text).not.toContain('acme');
});

test('the ticket of a frozen stream has its present silence as the longest gap', () => {
  const open = {
    outcome: null,
    totalMs: null,
    ageMs: 15_000,
    silentMs: 14_500,
    maxGapMs: 24,
    maxGapAtMs: 300,
  };
  expect(ticketText(requestRecord(open))).toContain('longest gap 14.5 s');
});

test('the sentence and the ticket of a reply that was held back say what the app waited', () => {
  const ticket = (committedMs) => ticketText(requestRecord({ firstTokenMs: 67, committedMs, totalMs: 3300 }));
  expect(ticket(3300)).toMatch(/the app waited 3.3 s for a reply that was held back.*held until 3.3 s/s);
  expect(ticket(68)).not.toContain('held');
});
