// The bulk of a reply is passed over unread. These hold what comes of it to the full parse.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { REPLY_PLAN } from '../../src/protocols/wire/reply-shape.ts';
import { chunksOf, decodeReply, events, namedEvents } from '../support/decoding.ts';
import { describeWith } from '../support/needs.ts';
import { loadRecordings } from '../support/recordings.ts';

/** What a reply signals when every document of it is scanned, and when every one is parsed whole. */
async function readBothWays(chunks, options) {
  const usual = REPLY_PLAN.parseAtOnceBytes;
  try {
    REPLY_PLAN.parseAtOnceBytes = 16;
    const scanned = await decodeReply(chunks, options);
    REPLY_PLAN.parseAtOnceBytes = Number.POSITIVE_INFINITY;
    return { scanned, parsed: await decodeReply(chunks, options) };
  } finally {
    REPLY_PLAN.parseAtOnceBytes = usual;
  }
}

describeWith({ data: ['recordings'] }, 'recordings', () => {
  test('signal the same when scanned as when parsed', async () => {
    for (const { name, path, contentType: type, status, body, expect: known } of loadRecordings()) {
      const options = { path: path.split('?')[0], type, status, stream: known.stream };
      const { scanned, parsed } = await readBothWays(chunksOf(body, 997), options);
      expect(scanned, name).toEqual(parsed);
    }
  });
});

const JSON_REPLY = { type: 'application/json', stream: false };
const usage = { input_tokens: 7, prompt_tokens: 7, output_tokens: 3 };
const echo = (bulk) => ({ id: 'r', model: 'm', instructions: bulk, tools: [bulk] });

test.each([
  [
    'embeddings',
    { ...JSON_REPLY, path: '/v1/embeddings' },
    (bulk) => JSON.stringify({ data: [{ embedding: [bulk] }], model: 'm', usage }),
  ],
  [
    'logprobs',
    {},
    (bulk) =>
      events({
        choices: [{ logprobs: { content: bulk }, delta: { content: 'a' }, finish_reason: 'stop' }],
        usage,
      }),
  ],
  [
    'an echoed request',
    { path: '/v1/responses' },
    (bulk) =>
      namedEvents(
        { type: 'response.created', response: echo(bulk) },
        { type: 'response.output_text.delta', logprobs: bulk, delta: 'a' },
        { type: 'response.completed', response: { ...echo(bulk), status: 'completed', usage } },
      ),
  ],
  [
    'an image',
    { ...JSON_REPLY, path: '/v1beta/models/g:generateContent' },
    (bulk) =>
      JSON.stringify({
        candidates: [
          { content: { parts: [{ inlineData: { data: JSON.stringify(bulk) } }] }, finishReason: 'STOP' },
        ],
        usageMetadata: { promptTokenCount: 7 },
      }),
  ],
])('a reply with %s signals the same, whatever is in them', async (_, options, replyWith) => {
  const bulks = fc.jsonValue({
    stringUnit: fc.constantFrom(...'a"\\{]é', '"usage":{"input_tokens":1}'.repeat(9)),
  });
  const property = fc.asyncProperty(bulks, fc.integer({ min: 1, max: 500 }), async (bulk, size) => {
    const { scanned, parsed } = await readBothWays(chunksOf(replyWith(bulk), size), options);
    expect(scanned).toEqual(parsed);
    expect(scanned).toMatchObject({ usage: { inputTokens: 7 }, unmeasured: [] });
  });
  await fc.assert(property, { seed: 8, numRuns: 60 });

  const huge = await decodeReply(chunksOf(replyWith('x'.repeat(3e6)), 65_536), options);
  expect(huge).toMatchObject({ usage: { inputTokens: 7 }, unmeasured: [] });
});
