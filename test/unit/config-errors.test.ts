import fc from 'fast-check';
import { expect, test } from 'vitest';
import { loadSettings } from '../../src/config/load.ts';
import { UserError } from '../../src/core/errors.ts';
import { configFile } from '../support/config.ts';
import { tempDir } from '../support/processes.ts';

/** The lines of the error, without the file's name. None if the file is accepted. */
function errorsOf(content, env = {}) {
  const config = configFile(content);
  try {
    loadSettings({ config }, env);
    return [];
  } catch (error) {
    if (!(error instanceof UserError) || error.exitCode !== 2) throw error;
    return error.message.replaceAll(`${config}:`, '').split('\n');
  }
}

const budget = (keys) => `budgets:\n  - { ${keys} }`;
const upstreams = (...entries) =>
  `upstreams:${entries.map((keys) => `\n  - { url: "http://a", ${keys} }`).join('')}`;

test.each([
  [budget('stall: { gap: 5 }'), '2: budgets[0].stall.gap: expected a duration above zero with a unit'],
  [budget('stall: { gap: 0s, action: abort }'), '2: budgets[0].stall.gap: expected a duration above zero'],
  [budget('stall: { gap: true }'), '2: budgets[0].stall.gap: expected a duration'],
  [budget('stall: { minTokensPerSecond: -1 }'), '2: budgets[0].stall.minTokensPerSecond: expected a number'],
  [
    budget('stall: { first_token: 5s, action: abort }'),
    '2: budgets[0].stall.first_token: unknown key; did you mean "firstToken"?',
  ],
  [
    budget('stall: { gap: false, window: 5s, action: abort }'),
    '2: budgets[0].stall.action: abort acts only at a ceiling',
  ],
  [
    budget('match: { api: openai }'),
    '2: budgets[0].match.api: expected a glob that matches one of openai.chat',
  ],
  [budget('match: { model: [a, b] }'), '2: budgets[0].match.model: expected one glob'],
  [budget('match: { model: “a*” }'), '2: budgets[0].match.model: expected straight quotes'],
  [budget('match: { model: *-mini }'), '2: this alias has no anchor'],
  [budget('match: { model: !gpt }'), '2: not valid YAML: unresolved tag'],
  [budget('match: { stage: a, model: b }'), '2: budgets[0].match.model: a stage has no model'],
  [
    budget('match: { stage: a }, stall: { total: 1s }'),
    '2: budgets[0].stall: a stage is reported after it ends',
  ],
  [budget('match: { stage: a }, p95: { task: 1s }'), '2: budgets[0].p95.task: expected total'],
  [`${budget('name: a')}\n  - name: a`, '3: budgets[1].name: expected a name of its own, since budgets[0]'],
  [upstreams('name: a', 'name: a, prefix: /a'), '3: upstreams[1].name: expected a name of its own'],
  [upstreams('prefix: /a', 'prefix: a/'), '3: upstreams[1].prefix: expected a prefix of its own'],
  [upstreams('name: a', 'name: b'), '3: upstreams[1].prefix: expected a prefix of its own'],
  [upstreams('prefx: /a', 'name: b'), '2: upstreams[0].prefx: unknown key; did you mean "prefix"?'],
  [upstreams('prefix: /_tailspan/a', 'name: b'), '2: upstreams[0].prefix: expected a plain URL path'],
  [upstreams('prefix: /a/*'), '2: upstreams[0].prefix: expected a plain URL path'],
  [upstreams('maxConcurrent: 1.5'), '2: upstreams[0].maxConcurrent: expected a whole number'],
  ['upstreams:\n  - baseUrl: http://a', '2: upstreams[0].baseUrl: unknown key; did you mean "url"?'],
  ['upstreams:\n  - name: a', "2: upstreams[0].url: expected the provider's base URL"],
  [`upstreams:\n  - url: \${URL}`, '2: upstreams[0].url: the environment variable URL is not set.'],
  ['upstreams:\n  url: http://a', '1: upstreams: expected a list'],
  [`drain: \${A-1s}`, '1: drain: expected a variable written as'],
  ['log:\n  maxSize: 100', '2: log.maxSize: expected a size'],
  ['log: logs', '1: log: expected false, or the keys dir, maxSize, maxAge, headers and requestHeaders'],
  ['listen: :4080', '1: listen: expected HOST:PORT'],
  ['listen: 80\nadmin: 80', '2: admin: expected a port of its own'],
  ['colour: red', '1: colour: unknown key; the nearest is'],
  ['drain: 1s\ndrain: 2s', '2: drain: this key is written twice'],
  ['drain: 1s\n---\ndrain: 2s', '2: expected one YAML document'],
  ['log:\n\tdir: a', '2: not valid YAML: expected spaces for indentation'],
  ['```yaml\ndrain: 1s\n```', '1: not valid YAML: remove the Markdown code fence'],
  ['tasks: &a { <<: *a }', '1: expected each << to merge a mapping'],
  ['x-a: &a\n  gap: 5\nbudgets:\n  - stall: { <<: *a }', '2: budgets[0].stall.gap: expected'],
  ['- a', '1: expected keys with values'],
  [Buffer.from('log: { dir: café }', 'latin1'), '1: log.dir: expected UTF-8 text'],
])('%j gives one error', (content, start) => {
  expect(errorsOf(content).map((line) => line.slice(0, start.length))).toEqual([start]);
});

test('bad values, unknown keys and conflicts come at once, in the order of their lines', () => {
  const errors = errorsOf(`budgets:
  - name: a
    stall: { gap: 5 }
  - name: a
    p59: {}
    name: a
listen: nowhere`);
  expect(errors.map((line) => line.split(': ', 2).join(' '))).toEqual([
    'the config has 5 errors:',
    '3 budgets[0].stall.gap',
    '5 budgets[1].p59',
    '6 budgets[1].name',
    '6 name',
    '7 listen',
  ]);
});

test('a flood of errors is cut off and counted', () => {
  const errors = errorsOf(Array.from({ length: 130 }, (_, index) => `key${index}: 1`).join('\n'));
  expect([errors.length, errors.at(-1)]).toEqual([102, '… and 30 more.']);
});

test.each([
  'upstreams: [{ url: "ftp://me:hunter2@a" }]',
  'upstreams: [{ url: "a/v1?key=hunter2" }]',
  'upstreams: [{ url: "http://me:1#hunter2@a" }]',
  'upstreams: [{ url:http://me:hunter2@a }]',
  'upstreams: [http://me:hunter2@a]',
  'upstreams: [{ url: "http://a", apiKey: hunter2 }]',
  'upstreams: [{ url: "http://me:hunter2@a }]',
  'upstreams: [{ url: !hunter2 a }]',
  'upstreams: [{ url: *hunter2 }]',
  'listen: http://me:hunter2@a',
  'listen: |hunter2',
  'listen: a\n] hunter2',
  `drain: \${SECRET}`,
  `budgets: [{ name: \${SECRET} }, { name: \${SECRET}, match: { api: \${SECRET} } }]`,
])('the error for %j keeps the secret', (content) => {
  const message = errorsOf(content, { SECRET: 'hunter2' }).join('\n');
  expect(message).not.toBe('');
  expect(message).not.toContain('hunter2');
});

test('a file that cannot be a config is refused with the cause', () => {
  expect(() => loadSettings({ config: `${tempDir()}/none.yaml` }, {})).toThrow('there is no such file');
  expect(() => loadSettings({ config: tempDir() }, {})).toThrow('it is a folder');
  expect(errorsOf('#'.repeat(1_000_001))[0]).toContain('larger than 1 MB');
  expect(errorsOf(Buffer.from([31, 139, 8, 0, 0]))[0]).toContain('binary data');
  expect(errorsOf(Buffer.from('port: 1', 'utf16le'))[0]).toContain('UTF-16 without a BOM');
});

test('any shape of file is accepted or refused, and never a crash', () => {
  const key = fc.constantFrom(
    ...'log dir upstreams url prefix budgets name match stage stall action p95 total tasks << __proto__'.split(
      ' ',
    ),
  );
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 4 },
      fc.constantFrom(null, '', 5, false, '1s', 'abort', 'http://a', `\${UNSET}`, '\u001b[2J'),
      fc.array(tie('value'), { maxLength: 3 }),
      fc.dictionary(key, tie('value'), { maxKeys: 4 }),
    ),
  }));
  const check = (tree) => {
    expect(errorsOf(JSON.stringify(tree)).join('')).not.toMatch(/\p{Cc}|undefined|Invalid input/u);
  };
  fc.assert(fc.property(fc.dictionary(key, value), check), { seed: 1, numRuns: 200 });
});
