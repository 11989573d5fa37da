import { expect, test } from 'vitest';
import { metered } from '../support/metered.ts';
import { describeWith } from '../support/needs.ts';
import { chat } from '../support/proxy.ts';
import { studyCalls } from '../support/study.ts';

/** The study asked for at most this many tokens, and its stalled call has no count of its own. */
const MAX_TOKENS = 64;

/** The stalls of one call, with its tokens spread evenly from the first to the end. */
function replay({ firstTokenMs, totalMs, outputTokens }) {
  const { clock, open, records } = metered();
  const stream = open();
  // A call with no first-token time gave no content: the whole of it is a wait for the first token.
  const tokens = firstTokenMs === null ? 0 : (outputTokens ?? MAX_TOKENS);
  for (let index = 0; index < tokens; index++) {
    clock.advance(index === 0 ? firstTokenMs : (totalMs - firstTokenMs) / (tokens - 1));
    stream.write(chat.token());
  }
  clock.advance(Math.max(0, totalMs - clock.now()));
  stream.write(chat.end());
  stream.end();
  return records[0].stalls;
}

describeWith({ data: ['study/calls.csv'] }, "the study's calls against the default ceilings", () => {
  test('every call over 30 s is flagged, no other is, and the longest within its first minute', () => {
    const calls = studyCalls().map((call) => ({ totalMs: call.totalMs, stalls: replay(call) }));
    const slow = calls.filter(({ totalMs }) => totalMs > 30_000);
    expect([calls.length, slow.length]).toEqual([1590, 16]);
    expect(calls.filter(({ stalls }) => stalls.length > 0)).toEqual(slow);
    expect(slow.find(({ totalMs }) => totalMs > 19 * 60_000).stalls[0].atMs).toBeLessThan(60_000);
  });
});
