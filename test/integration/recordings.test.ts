import { beforeAll, expect, test } from 'vitest';
import { seededRandom } from '../../src/core/random.ts';
import { cutAt } from '../support/decoding.ts';
import { describeWith } from '../support/needs.ts';
import { loadRecordings } from '../support/recordings.ts';
import { startTimedProxy } from '../support/timed-reply.ts';

const RANDOM_CUTS = 8;
const isInsideCharacter = (byte) => (byte & 0xc0) === 0x80;

describeWith({ data: ['recordings'] }, 'recordings through the proxy', () => {
  const random = seededRandom(Number(process.env.FUZZ_SEED ?? 3));
  let timed = null;
  beforeAll(async () => {
    timed = await startTimedProxy();
  });

  test.each(loadRecordings())(
    '$name',
    async ({ method, path, request, body, status, contentType, expect: label }) => {
      const { api, model, stream, outcome, firstTokenEnd, firstContentEnd, lastTokenEnd, ...counts } = label;
      const chunks = cutAt(body, [
        ...Array.from({ length: RANDOM_CUTS }, () => Math.floor(random() * body.length)),
        ...[firstTokenEnd, firstContentEnd, lastTokenEnd].flatMap((end) => (end ? [end - 1, end] : [])),
        body.findIndex(isInsideCharacter),
      ]);
      // A chunk comes at a tenth of a millisecond for each byte so far, so that a time tells an offset.
      let offset = 0;
      const steps = chunks.map((chunk) => {
        offset += chunk.length;
        return [offset / 10, chunk];
      });
      const timeOf = (end) => (end === null ? null : end / 10);

      const { record, call, client, unchanged } = await timed.play(steps, {
        request: { method, path, body: request },
        status,
        headers: { 'content-type': contentType },
      });

      expect(unchanged && client.complete && call.body.equals(request)).toBe(true);
      expect(record).toMatchObject({
        api,
        model,
        stream,
        status,
        outcome,
        firstTokenMs: timeOf(firstTokenEnd),
        firstContentMs: timeOf(firstContentEnd),
        lastTokenMs: timeOf(lastTokenEnd),
      });
      if (counts.inputTokens !== null) {
        expect(record).toMatchObject({ ...counts, tokenSource: 'reported' });
      } else if (firstTokenEnd !== null) {
        expect(record).toMatchObject({ tokenSource: 'estimated', reasoningTokens: null, cachedTokens: null });
        expect(record.outputTokens).toBeGreaterThan(0);
      } else {
        expect(record).toMatchObject({ ...counts, tokenSource: null });
      }
    },
  );

  test('none of them was counted as unmeasured', async () => {
    expect((await timed.proxy.metrics()).sum('tailspan_unmeasured_total')).toBe(0);
  });
});
