// A prompt is read in batches and mostly left encoded. These hold what comes of it to the full parse.
import fc from 'fast-check';
import { countTokens } from 'gpt-tokenizer/encoding/o200k_base';
import { describe, expect, test } from 'vitest';
import { seededRandom } from '../../src/core/random.ts';
import { ConversationPrint } from '../../src/measure/tasks/conversation-print.ts';
import { TaskLinker } from '../../src/measure/tasks/task-linker.ts';
import { PromptSampler } from '../../src/measure/tokens/prompt-sampler.ts';
import { extrapolate } from '../../src/measure/tokens/sample.ts';
import { dialectFor } from '../../src/protocols/dialects/registry.ts';
import { RequestReader } from '../../src/protocols/request-reader.ts';
import { chunksOf, countLosses } from '../support/decoding.ts';

const RUNS = { seed: 5, numRuns: 20 };
const MARK = { cache_control: { type: 'ephemeral' } };
const SCHEMA = {
  type: 'object',
  properties: { path: { type: 'string', description: 'Which file to read.' } },
};
const TOOL = { name: 'read', description: 'Reads a file. '.repeat(20) };

/** Each API's body for a question and some steps. `marked` is the step that carries the cache mark. */
const anthropic = (steps, marked) => ({
  messages: [
    { role: 'user', content: marked < 0 ? [{ type: 'text', text: 'Q', ...MARK }] : 'Q' },
    ...steps.flatMap(({ id, said, result }, index) => [
      {
        role: 'assistant',
        content: [
          { type: 'text', text: said },
          { type: 'tool_use', id, name: 'read', input: { said } },
        ],
      },
      {
        role: 'user',
        content: [
          index === marked
            ? { type: 'tool_result', tool_use_id: id, content: [{ type: 'text', text: result }], ...MARK }
            : { type: 'tool_result', tool_use_id: id, content: result },
        ],
      },
    ]),
  ],
  anthropic_version: 'v',
  system: 'S',
  tools: [{ ...TOOL, input_schema: SCHEMA, ...(marked % 2 ? MARK : {}) }],
});
const BODIES = {
  '/v1/messages': anthropic,
  '/model/m/invoke': anthropic,
  '/v1/chat/completions': (steps, marked) => ({
    messages: [
      { role: 'system', content: 'S' },
      { role: 'user', content: 'Q' },
      ...steps.flatMap(({ id, said, result }, index) => [
        {
          role: 'assistant',
          content: said,
          tool_calls: [{ id, function: { name: 'read', arguments: JSON.stringify({ said }) } }],
        },
        { role: 'tool', content: index === marked ? [{ type: 'text', text: result, ...MARK }] : result },
      ]),
    ],
    tools: [{ type: 'function', function: { ...TOOL, parameters: SCHEMA } }],
  }),
  '/v1/responses': (steps) => ({
    input: [
      { role: 'user', content: 'Q' },
      ...steps.flatMap(({ id, said, result }) => [
        { role: 'assistant', content: [{ text: said }] },
        { type: 'function_call', call_id: id, name: 'read', arguments: said },
        { type: 'function_call_output', output: result },
      ]),
    ],
    instructions: 'S'.repeat(300),
    tools: [{ type: 'function', ...TOOL, parameters: SCHEMA }],
  }),
  '/v1beta/models/g:generateContent': (steps) => ({
    contents: [
      { parts: [{ text: 'Q' }] },
      ...steps.flatMap(({ said, result }) => [
        { role: 'model', parts: [{ text: said }, { functionCall: { name: 'read', args: { said } } }] },
        { role: 'user', parts: [{ functionResponse: { response: { result } } }] },
      ]),
    ],
    tools: [{ functionDeclarations: [{ ...TOOL, parameters: SCHEMA }] }],
  }),
  '/model/m/converse': (steps, marked) => ({
    messages: [
      { role: 'user', content: [{ text: 'Q' }] },
      ...steps.flatMap(({ id, said, result }, index) => [
        {
          role: 'assistant',
          content: [{ text: said }, { toolUse: { toolUseId: id, name: 'read', input: { said } } }],
        },
        {
          role: 'user',
          content: [
            { toolResult: { content: [{ text: result }] } },
            ...(index === marked ? [{ cachePoint: {} }] : []),
          ],
        },
      ]),
    ],
    toolConfig: { tools: [{ toolSpec: { ...TOOL, inputSchema: { json: SCHEMA } } }] },
  }),
};

const WORDS = [
  ' the',
  ' river',
  ' understanding',
  '.\n',
  ' "quoted"',
  ' C:\\dir',
  ' 日本の天気',
  ' é',
  '😀',
  ' x[i] += 0x3f;',
];

function textOf(random, words) {
  return Array.from({ length: words }, () => WORDS[Math.floor(random() * WORDS.length)]).join('');
}

/** From a few hundred bytes to about 200 KB, so that a conversation may grow into being read in batches. */
const conversations = fc.tuple(fc.nat(), fc.integer({ min: 2, max: 90 })).map(([seed, length]) => {
  const random = seededRandom(seed);
  return Array.from({ length }, (_, index) => ({
    id: `c${index}`,
    said: textOf(random, 1 + random() * 40),
    result: textOf(random, 1 + random() ** 2 * 700),
  }));
});
const sizes = fc.integer({ min: 500, max: 100_000 });
const escapeAll = (text) =>
  text.replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);

function readPrompt(path, json, size) {
  const read = { print: new ConversationPrint(), sampler: new PromptSampler(), turns: [] };
  const reader = new RequestReader({
    dialect: dialectFor('POST', path),
    path,
    header: () => undefined,
    losses: countLosses(),
    onTurns(turns) {
      read.print.add(turns);
      read.sampler.add(turns);
      read.turns.push(...turns);
    },
  });
  for (const chunk of chunksOf(json, size)) reader.push(chunk);
  const { turns } = reader.take(true);
  read.print.addOpening(turns);
  read.sampler.add(turns);
  read.turns.unshift(...turns);
  return read;
}

const fullTurns = (path, body) => dialectFor('POST', path).request(body, path).turns;
const wordsOf = (turns) =>
  turns
    .map(({ texts }) => texts.map((text) => text.decode?.() ?? text).join(''))
    .join('')
    .replace(/\s/g, '');

describe.each(Object.entries(BODIES))('a conversation on %s', (path, bodyOf) => {
  test('has the text that the full parse finds', () => {
    const property = fc.property(conversations, sizes, fc.boolean(), (steps, size, escaped) => {
      const body = bodyOf(steps, 1);
      const { turns } = readPrompt(path, (escaped ? escapeAll : String)(JSON.stringify(body)), size);
      expect(wordsOf(turns) === wordsOf(fullTurns(path, body))).toBe(true);
    });
    fc.assert(property, RUNS);
  });

  test('is followed when its cache mark moves, and not when one character of it changes', () => {
    const property = fc.property(conversations, sizes, sizes, fc.nat(), (steps, size, laterSize, where) => {
      const earlier = steps.slice(0, -1 - (where % Math.min(steps.length - 1, 20)));
      const linker = new TaskLinker();
      const link = (some, cut) => {
        const { print } = readPrompt(path, JSON.stringify(bodyOf(some, some.length - 1)), cut);
        return linker.link({ print, previousResponseId: null, app: null }, 0);
      };
      linker.remember(
        link(earlier, size).keys,
        'task',
        { answerStart: '', toolCallId: null, responseId: null, tools: [] },
        0,
        1000,
      );
      expect(link(steps, laterSize).task).toBe('task');

      const changed = structuredClone(steps);
      const step = changed[where % earlier.length];
      const characters = [...step.result];
      characters[where % characters.length] = '#';
      step.result = characters.join('');
      expect(link(changed, laterSize).task).toBeNull();
    });
    fc.assert(property, RUNS);
  });
});

test.each([
  ['as UTF-8', String],
  ['with escapes', escapeAll],
])('the estimate of a prompt written %s is close to the count of all its text', (_, write) => {
  const path = '/v1/chat/completions';
  const random = seededRandom(9);
  for (const [messages, words, tolerance] of [
    [3, 300, 0],
    [300, 150, 0.04],
    [1, 120_000, 0.04],
  ]) {
    const contents = Array.from({ length: messages }, () => textOf(random, words));
    const body = { messages: contents.map((content) => ({ role: 'user', content })) };
    const { sampler } = readPrompt(path, write(JSON.stringify(body)), 65_536);
    const exact = contents.reduce((total, text) => total + countTokens(text) + 4, 3);
    expect(Math.abs(extrapolate(sampler.sample(), countTokens) / exact - 1)).toBeLessThanOrEqual(tolerance);
    expect(sampler.keptBytes).toBeLessThan(48 * 1024);
  }
});
