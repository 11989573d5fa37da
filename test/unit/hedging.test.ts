import fc from 'fast-check';
import { expect, test } from 'vitest';
import { loadSettings } from '../../src/config/load.ts';
import { RecentWaits } from '../../src/measure/stalls/recent-waits.ts';
import { isRepeatable } from '../../src/protocols/side-effects.ts';
import { configFile } from '../support/config.ts';
import { decodeRequest } from '../support/decoding.ts';
import { metered } from '../support/metered.ts';

const load = (text) => loadSettings({ config: configFile(text) }, {});

test.each([
  ['true', { after: 'p95', until: 'firstToken', limit: 0.1 }],
  ['{}', { after: 'p95', until: 'firstToken', limit: 0.1 }],
  ['false', undefined],
  ['{ until: end }', { after: false, until: 'end', limit: 0.1 }],
  ['{ until: end, after: P99, limit: 0.7 % }', { after: 'p99', until: 'end', limit: 0.007 }],
  ['{ after: 1.5s }', { after: 1500, until: 'firstToken', limit: 0.1 }],
])('hedge: %s', (text, policy) => {
  expect(load(`budgets: [{ hedge: ${text} }]`).budgets[0].hedge).toEqual(policy);
});

test.each([
  ['budgets: [{ hedge: { limit: 0.1 } }]', 'hedge.limit: expected a share'],
  ['budgets: [{ hedge: { after: p50 } }]', 'hedge.after: expected a duration such as 800ms, or p90'],
  ['budgets: [{ hedge: { untill: end } }]', 'did you mean "until"'],
  ['budgets: [{ hedge: true, match: { stage: s } }]', 'a stage is not a request'],
  ['upstreams: [{ url: [] }]', "upstreams[0].url: expected the provider's base URL"],
  ['upstreams: [{ url: ["http://a", "b"] }]', 'upstreams[0].url[1]: expected a URL'],
  ['upstreams: [{ url: "http://a,http://b" }]', 'upstreams[0].url: expected a URL'],
])('%s is refused', (text, message) => {
  expect(() => load(text)).toThrow(message);
});

test('a list of URLs gives replicas', () => {
  expect(load('upstreams: [{ url: ["http://a", "http://b"] }]').upstreams).toMatchObject([
    { url: 'http://a', furtherUrls: ['http://b'] },
  ]);
});

test('a percentile is that of the latest 1,000 times, or the slowest that committed if it lands on a cancelled attempt', () => {
  const time = fc.oneof(
    { weight: 15, arbitrary: fc.nat(50) },
    { weight: 1, arbitrary: fc.constant(Infinity) },
  );
  fc.assert(
    fc.property(fc.array(time, { maxLength: 2500, size: 'max' }), (samples) => {
      const waits = new RecentWaits();
      const call = {
        budget: { name: 'b' },
        model: 'm',
        body: { asked: { stream: true } },
        asksToReason: false,
      };
      for (const ms of samples) waits.add(call, 'commit at end', ms);
      const sorted = samples.slice(-1000).sort((a, b) => a - b);
      const ms = sorted[Math.ceil(0.95 * sorted.length) - 1];
      expect(waits.percentile(call, 'commit at end', 0.95, 100)).toBe(
        sorted.length < 100 ? null : ms === Infinity ? sorted.findLast(Number.isFinite) : ms,
      );
    }),
    { seed: 1, numRuns: 40 },
  );
});

const CHAT = '/v1/chat/completions';
const RESPONSES = '/v1/responses';
const MESSAGES = '/v1/messages';
const GEMINI = '/v1beta/models/m:streamGenerateContent';
const FUNCTIONS = Array.from({ length: 50 }, (_, at) => ({
  type: 'function',
  function: { name: `f${at}`, description: 'x'.repeat(2000) },
}));

test.each([
  [CHAT, { tools: FUNCTIONS }, true],
  [CHAT, { tools: [...FUNCTIONS, { type: 'browser_search' }] }, false],
  [CHAT, { web_search_options: {} }, false],
  [CHAT, { model: 'groq/compound' }, false],
  [CHAT, { modalities: ['image', 'text'] }, false],
  [
    RESPONSES,
    { tools: [{ type: 'custom' }, { type: 'local_shell' }], background: false, previous_response_id: 'r' },
    true,
  ],
  [
    RESPONSES,
    {
      tools: [
        { type: 'namespace', tools: [{ type: 'function' }] },
        { type: 'shell', environment: { type: 'local' } },
      ],
    },
    true,
  ],
  [RESPONSES, { tools: [{ type: 'shell', environment: { type: 'container_auto' } }] }, false],
  [RESPONSES, { tools: [{ type: 'mcp', server_url: 'https://example.com' }] }, false],
  [RESPONSES, { tools: [{ type: 'invented_next_year' }] }, false],
  [RESPONSES, { background: true }, false],
  [RESPONSES, { conversation: 'conv_1' }, false],
  [RESPONSES, { prompt: { id: 'pmpt_1' } }, false],
  [
    MESSAGES,
    {
      tools: [
        { name: 'f', input_schema: {} },
        { type: 'bash_20250124', name: 'bash' },
      ],
      mcp_servers: [],
    },
    true,
  ],
  [MESSAGES, { tools: [{ type: 'web_search_20250305', name: 'web_search' }] }, false],
  [MESSAGES, { mcp_servers: [{ name: 'm' }] }, false],
  [GEMINI, { tools: [{ functionDeclarations: [{ name: 'f' }] }] }, true],
  [GEMINI, { tools: [{ functionDeclarations: [], codeExecution: {} }] }, false],
  [GEMINI, { generationConfig: { responseModalities: ['IMAGE'] } }, false],
  ['/model/m/converse', { toolConfig: { tools: [{ toolSpec: { name: 'f' } }] } }, true],
  ['/model/m/converse', { toolConfig: { tools: [{ systemTool: { name: 'nova_grounding' } }] } }, false],
  ['/v1/embeddings', { input: 'a' }, true],
])('%s (%#): whether it may be sent twice', (path, members, repeatable) => {
  // The members come last, after a long conversation, as the Python clients write them.
  const messages = Array(300).fill({ role: 'user', content: 'x'.repeat(1300) });
  const { clock, open } = metered();
  const { call } = open({ model: 'm', messages, ...members }, { path });
  clock.advance(100);
  expect([call.body.undescribed, call.body.asked.repeatable]).toEqual([false, repeatable]);
});

test("images, and a server's tool inside Gemini CLI's envelope, are sent once", () => {
  expect([
    isRepeatable('openai.images', {}, 'm'),
    decodeRequest({ request: { tools: [{ googleSearch: {} }] } }, { path: '/v1internal:generateContent' })
      .repeatable,
  ]).toEqual([false, false]);
});
