import { expect, test } from 'vitest';
import { whyOf } from '../../src/explain/why.ts';

const turn = { transport: 'websocket', api: 'openai.realtime', outcome: null, ageMs: 4000, headersMs: 90 };
const flagged = (kind) => ({
  stalledNow: [kind],
  stalls: [{ kind, atMs: 1300, limitMs: 1000, cause: 'provider' }],
});

test('a turn has no headers to speak of', () => {
  expect(whyOf({ ...turn, ...flagged('first_token') }).text).toBe(
    'The provider took up the turn after 90 ms and has sent no token in 4 s; the ceiling is 1 s.',
  );
});

test('pieces of sound are not quoted as tokens', () => {
  const silent = {
    ...turn,
    ...flagged('gap'),
    firstTokenMs: 200,
    lastTokenMs: 300,
    silentMs: 3700,
    tokensSoFar: 2,
  };
  expect(whyOf(silent).text).toMatch(/^The provider sent nothing for 3.7 s in the middle of its reply/);
  expect(whyOf({ ...silent, api: 'openai.responses' }).text).toMatch(/^The provider sent about 2 tokens/);
});
