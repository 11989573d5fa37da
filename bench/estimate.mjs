// Measures the token estimator against the recordings whose provider reported its own counts.
// Usage: node bench/estimate.mjs [folder of recordings] (after npm run build)
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Estimator } from '../dist/measure/tokens/estimator.js';
import { PromptSampler } from '../dist/measure/tokens/prompt-sampler.js';
import { OutputSampler } from '../dist/measure/tokens/sample.js';
import { dialectFor } from '../dist/protocols/dialects/registry.js';
import { ReplyTracker } from '../dist/protocols/dialects/reply-tracker.js';
import { ReplyReader } from '../dist/protocols/reply-reader.js';
import { RequestReader } from '../dist/protocols/request-reader.js';

const folder = process.argv[2] ?? fileURLToPath(new URL('../../shared/recordings', import.meta.url));
if (!existsSync(folder)) {
  console.error(`There are no recordings in ${folder}.`);
  process.exit(2);
}

const ignore = () => {};
const losses = {
  unmeasured: ignore,
  dropped(_sink, _count, cause) {
    throw new Error(`A count did not come from the tokenizer: ${cause}.`);
  },
};
const estimator = new Estimator(losses, 60_000);

async function estimate(name) {
  const read = (file) => readFileSync(join(folder, name, file));
  const { method, status, contentType, expect, path: target } = JSON.parse(read('case.json'));
  const path = target.split('?')[0];
  const header = (wanted) => (wanted === 'content-type' ? contentType : undefined);
  const shared = { dialect: dialectFor(method, path), path, header, losses };

  const request = new RequestReader(shared);
  request.push(read('request.json'));
  const facts = request.take(true);
  const output = new OutputSampler();
  const kinds = new Set();
  const reply = new ReplyTracker({
    onOutput(kind, text) {
      kinds.add(kind);
      output.add(text);
    },
  });
  const reader = new ReplyReader({ ...shared, status, facts, reply });
  reader.push(read('response.body'), 0);
  reader.end(true);

  const sampler = new PromptSampler();
  sampler.chat = facts.conversational;
  sampler.add(facts.turns);
  const prompt = facts.turns.length === 0 ? null : sampler.sample();
  // Where the recording has only a stub or a placeholder for its prompt, there is nothing to compare.
  const recorded = prompt !== null && !read('request.json').includes('<MASSIVE_TEXT>');
  return {
    name,
    openai: /^(openai|azure)-/.test(name),
    tools: /"(tools|toolConfig)"/.test(read('request.json')),
    onlyText: !kinds.has('tool') && !kinds.has('reasoning') && !expect.reasoningTokens,
    input: [recorded ? await estimator.count(prompt) : null, expect.inputTokens],
    output: [await estimator.count(output.sample()), expect.outcome === 'ok' ? expect.outputTokens : null],
  };
}

const cases = [];
for (const name of readdirSync(folder)) {
  if (existsSync(join(folder, name, 'case.json'))) cases.push(await estimate(name));
}
await estimator.close();

const GROUPS = [
  ['output', 'text only, OpenAI models', (c) => c.onlyText && c.openai],
  ['output', 'text only, other models', (c) => c.onlyText && !c.openai],
  ['output', 'with reasoning or tool calls', (c) => !c.onlyText],
  ['output', 'all', () => true],
  ['input', 'no tools, OpenAI models', (c) => !c.tools && c.openai],
  ['input', 'no tools, other models', (c) => !c.tools && !c.openai],
  ['input', 'with tools', (c) => c.tools],
  ['input', 'all', () => true],
];

const at = (values, share) => values.toSorted((a, b) => a - b)[Math.floor(values.length * share)];
const percent = (share) => `${Math.round(share * 100)}%`;

console.log('| Count | Recordings | n | Median error | 90th percentile | Median error in tokens | Too low |');
console.log('| --- | --- | --- | --- | --- | --- | --- |');
for (const [side, label, belongs] of GROUPS) {
  const pairs = cases
    .filter(belongs)
    .map((c) => c[side])
    .filter(([estimated, reported]) => estimated !== null && reported > 0);
  const misses = pairs.map(([estimated, reported]) => Math.abs(estimated - reported));
  const shares = misses.map((miss, index) => miss / pairs[index][1]);
  const low = pairs.filter(([estimated, reported]) => estimated < reported).length;
  const cells = [
    side,
    label,
    pairs.length,
    percent(at(shares, 0.5)),
    percent(at(shares, 0.9)),
    at(misses, 0.5),
    low,
  ];
  console.log(`| ${cells.join(' | ')} |`);
}
