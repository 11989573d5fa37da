// Real timings against the defaults, on the fake clock.
import { expect, test } from 'vitest';
import { seededRandom } from '../../src/core/random.ts';
import { metered } from '../support/metered.ts';
import { describeWith } from '../support/needs.ts';
import { CHAT, chat } from '../support/proxy.ts';
import { rowsOf, studyCalls } from '../support/study.ts';

/** The study asked for at most this many tokens, and its stalled call has no count of its own. Longer replies come in as many events. */
const MAX_EVENTS = 64;
/** So many users at once. Time on the fake clock costs as much for one as for all. */
const USERS = 50;
const ANSWER = JSON.stringify({ choices: [{ message: { content: 'Hi' }, finish_reason: 'stop' }] });

/** What happens in a call, as pairs of an instant and a step. Its tokens are spread evenly from the first to the end. */
function stepsOf({ stream, firstTokenMs, totalMs, outputTokens }) {
  // A stream with no first-token time gave no content: the whole of it is a wait for the first token.
  const tokens = firstTokenMs === null ? 0 : (outputTokens ?? MAX_EVENTS);
  const events = Math.min(tokens, MAX_EVENTS);
  const steps = Array.from({ length: events }, (_, index) => [
    firstTokenMs + (index && (index * (totalMs - firstTokenMs)) / (events - 1)),
    ({ write }) => write(chat.token('word'.repeat(Math.round(tokens / events)))),
  ]);
  const end = ({ write, end }) => [stream ? write(chat.end()) : write(ANSWER, 'application/json'), end()];
  return [...steps, [totalMs, end]];
}

/** The stalls of each call, through one meter. `stopAt` says when its user presses Stop, if ever. */
async function replay(calls, stopAt = () => null) {
  const { clock, open, meter, records } = metered();
  const ids = [];
  let users = USERS;
  const nextCall = () => {
    const call = calls[ids.length];
    if (call === undefined) return users--;
    const stream = open({ ...CHAT, model: call.model, stream: call.stream });
    ids.push(stream.call.id);
    const stopMs = stopAt(call);
    const steps = stepsOf(call).filter(([atMs]) => stopMs === null || atMs < stopMs);
    if (stopMs !== null) steps.push([stopMs, ({ finish }) => finish('client_closed')]);
    const take = (index) =>
      clock.after(Math.max(0, steps[index][0] - stream.call.ageMs()), () => {
        steps[index][1](stream);
        index + 1 < steps.length ? take(index + 1) : nextCall();
      });
    take(0);
  };
  for (let user = 0; user < USERS; user++) nextCall();
  while (users > 0) clock.advance(10_000);
  await meter.idle();
  const stalls = new Map(records.map((record) => [record.id, record.stalls]));
  return ids.map((id) => stalls.get(id));
}

const agentCalls = () =>
  rowsOf('agent-traces', 'calls.csv')
    .filter((row) => row.total_s !== null)
    .map((row) => ({
      model: 'm',
      stream: row.streamed === 1,
      firstTokenMs: row.first_token_s === null ? null : row.first_token_s * 1000,
      totalMs: row.total_s * 1000,
      outputTokens: row.output_tokens,
    }));

const flagged = (calls, stalls) => calls.filter((_, index) => stalls[index].length > 0);

/** The share of calls that stall only because one user in twenty presses Stop. */
async function stalledByStop(calls, without) {
  const random = seededRandom(1);
  const stalls = await replay(calls, ({ totalMs }) => (random() < 1 / 20 ? random() * totalMs : null));
  const added = stalls.filter((ofCall, index) => ofCall.length > 0 && without[index].length === 0);
  return added.length / calls.length;
}

describeWith({ data: ['study/calls.csv'] }, "the study's calls against the defaults", () => {
  test('every call over 30 s is flagged, no other is, and the longest within its first minute', async () => {
    const calls = studyCalls();
    const stalls = await replay(calls);
    const slow = calls.filter(({ totalMs }) => totalMs > 30_000);
    expect([calls.length, slow.length]).toEqual([1590, 16]);
    expect(flagged(calls, stalls)).toEqual(slow);
    expect(stalls[calls.findIndex(({ totalMs }) => totalMs > 19 * 60_000)][0].atMs).toBeLessThan(60_000);
    expect(await stalledByStop(calls, stalls)).toBeLessThan(1 / 1000);
  }, 180_000);
});

describeWith({ data: ['agent-traces/calls.csv'] }, "a coding agent's calls against the defaults", () => {
  test('none is flagged, and pressing Stop flags under 1 in 1,000', async () => {
    const calls = agentCalls();
    const stalls = await replay(calls);
    expect(calls).toHaveLength(6463);
    expect(await stalledByStop(calls, stalls)).toBeLessThan(1 / 1000);
    expect(flagged(calls, stalls)).toEqual([]);
  }, 180_000);
});
