import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { endpointOf } from '../../src/cli/sweep-options.ts';
import { readPromptFile } from '../../src/sweep/prompt-file.ts';
import { freshened } from '../../src/sweep/prompts.ts';
import { reasonOf } from '../../src/sweep/reason.ts';
import { endpointUrl, requestBody } from '../../src/sweep/requests.ts';
import { tempDir } from '../support/processes.ts';

const user = (content) => [{ role: 'user', content }];

test.each([
  ['', '/v1/chat/completions'],
  ['/v1/', '/v1/chat/completions'],
  ['/onprem', '/onprem/v1/chat/completions'],
  ['/v1beta/openai/', '/v1beta/openai/chat/completions'],
  ['/openai/deployments/d/?api-version=1', '/openai/deployments/d/chat/completions?api-version=1'],
  ['/openai/v1', '/openai/v1/chat/completions'],
  ['/deployments/d/chat/completions?api-version=1', '/deployments/d/chat/completions?api-version=1'],
])('the URL path "%s" reaches %s', (given, expected) => {
  expect(endpointUrl(new URL(`http://127.0.0.1${given}`), 'openai').href).toBe(`http://127.0.0.1${expected}`);
});

test('Anthropic gets the system message outside the conversation', () => {
  const target = { model: 'm', limitField: 'max_tokens', includeUsage: true };
  expect(
    requestBody('anthropic', target, [{ role: 'system', content: 'Be brief' }, ...user('Hi')], 9),
  ).toEqual({
    model: 'm',
    stream: true,
    max_tokens: 9,
    system: [{ type: 'text', text: 'Be brief' }],
    messages: user('Hi'),
  });
});

describe("a provider's reason", () => {
  const key = 'sk-test/0123456789abcdef';

  test.each([
    [JSON.stringify({ error: { message: `Bad key: ${key}.` } }), 'Bad key: [key]'],
    [JSON.stringify([{ error: { message: 'Bad key sk-te*****cdef here' } }]), 'Bad key [key] here'],
    [JSON.stringify({ detail: `Bad key ${key.slice(0, 12)}...` }), 'Bad key [key]'],
    [`Bad key ${encodeURIComponent(key)}\n\u001b[2J`, 'Bad key [key] \ufffd[2J'],
    [`data: {"a":1}\n\nevent: error\ndata: {"error":{"message":"Bad key ${key}"}}\n\n`, 'Bad key [key]'],
  ])('hides the key in %j', (body, expected) => {
    expect(reasonOf(body, key).replace(/\.$/, '')).toBe(expected);
  });

  test('is shortened after the key is hidden', () => {
    expect(reasonOf(`${'x'.repeat(393)} ${key} and more`, key)).toMatch(/x \[key\] …$/);
  });
});

describe('a prompts file', () => {
  function read(name, content) {
    const path = join(tempDir(), name);
    writeFileSync(path, content);
    return readPromptFile(path).then(({ prompts }) => prompts);
  }

  test.each([
    ['p.txt', 'Café?\n\n[draft] two\n'],
    ['p.txt', '\ufeffCafé?\r\n[draft] two'],
    ['p.txt', Buffer.from('\ufeffCafé?\r[draft] two', 'utf16le')],
    ['p.jsonl', '"Café?"\n{"id":2,"prompt":"[draft] two"}\n'],
    ['p', `{"messages":${JSON.stringify(user('Café?'))}}\n${JSON.stringify(user('[draft] two'))}`],
    ['p.json', JSON.stringify(['Café?', { prompt: '[draft] two' }], null, 2)],
  ])('%s holding %j', async (name, content) => {
    expect(await read(name, content)).toEqual([user('Café?'), user('[draft] two')]);
  });

  test.each([
    ['p.csv', 'id,prompt\n1,"Well, why?"\n2,"Say ""a;b""\nagain"\n'],
    ['p.csv', '\ufeffPROMPT;id\r\nWell, why?;1\r\n;\r\n"Say ""a;b""\nagain";2\r\n'],
    ['p.TSV', 'id\t Prompt \n1\tWell, why?\n2\t"Say ""a;b""\nagain"'],
    ['p.txt', Buffer.from('\ufeffid\tPrompt\r\n1\tWell, why?\r\n2\t"Say ""a;b""\nagain"', 'utf16le')],
    ['p.csv', 'sep=|\nid|prompt\n1|Well, why?\n2|"Say ""a;b""\nagain"'],
    ['p.csv', 'Prompts\n\nid,prompt\n1,"Well, why?"\nid,prompt\n2,"Say ""a;b""\nagain"'],
    ['p.csv', 'Prompts,\n,\nid,prompt\n1,"Well, why?"\n2,"Say ""a;b""\nagain"'],
    ['p.csv', 'prompt\nWell, why?\n"Say ""a;b""\nagain"'],
    ['p.csv', '```csv\nprompt\nWell, why?\n"Say ""a;b""\nagain"\n```\n'],
    ['p.csv', 'Question\n"Well, why?"\n"Say ""a;b""\nagain"'],
    ['p.csv', 'Well, why?\n"Say ""a;b""\nagain"'],
    ['p.csv', '"Well, why?",,\n"Say ""a;b""\nagain",,'],
  ])('the table %s holding %j', async (name, content) => {
    expect(await read(name, content)).toEqual([user('Well, why?'), user('Say "a;b"\nagain')]);
  });

  test.each([
    ['p.csv', ['Hello, who are you?', 'Well, why?']],
    ['p.csv', ['"To be" is from which play?', 'Why?']],
    ['p.txt', ['Rewrite this, prompt, please', 'a,b']],
  ])('%s holding the lines %j has no header or columns', async (name, lines) => {
    expect(await read(name, lines.join('\n'))).toEqual(lines.map(user));
  });

  test.each([
    ['p.txt', ' \n', 'it holds no prompts'],
    ['p.txt', Buffer.from('Café?', 'latin1'), 'it is not UTF-8 text'],
    ['p.txt', '{"prompt":"a"}\n\n{"prompt":', 'line 3 is not valid JSON'],
    ['p.json', '["a", {"question":"b"}]', 'entry 2 holds no prompt; give a string, {"prompt"'],
    ['p', '[\n"a",\n]', 'look for a trailing comma'],
    ['p.txt', 'ab\0', 'it holds a NUL byte'],
    ['p.txt', Buffer.from('Why?', 'utf16le'), 'UTF-16 without a BOM'],
    ['p.xlsx', 'PK', 'save its sheet as CSV UTF-8'],
    ['p.csv', 'id,question\n1,Why?', 'it has 2 columns ("id", "question") and none is named "prompt"'],
    ['p.csv', 'id, question\n1, Why?', 'none is named "prompt"'],
    ['p.csv', '1;Why?\n2;How?', 'none is named "prompt"'],
    ['p.csv', 'id,prompt\n1,Why?\n2,Well, why?', 'line 3 has 3 cells under a header of 2'],
    ['p.csv', 'id,prompt\n1,Why?\n2,"How?\n3,Who?', 'a quote after line 2 is never closed'],
    ['p.csv', 'id\n1\n2', 'its only column holds numbers'],
    ['p.csv', 'prompt,Prompt\na,b', 'two of its columns'],
    ['p.csv', 'id,prompt\n1,\n', 'it holds no prompts'],
  ])('%s holding %j is refused', async (name, content, message) => {
    await expect(read(name, content)).rejects.toThrow(message);
  });
});

test.each([
  ['openai', 'https://api.openai.com/v1', {}, 'o'],
  ['anthropic', 'https://api.anthropic.com', {}, 'a'],
  ['openai', 'http://127.0.0.1:4080/v1', {}, 'o'],
  ['openai', 'https://llm.test/v1', { OPENAI_BASE_URL: 'https://llm.test/v1' }, 'o'],
  ['openai', 'https://api.openai.com/v1', { OPENAI_BASE_URL: 'https://llm.test/v1' }, null],
  ['openai', 'https://llm.test/v1', {}, null],
  ['anthropic', 'https://llm.test', {}, null],
  ['openai', 'http://api.openai.com/v1', {}, null],
  ['openai', 'https://127.0.0.1.llm.test', {}, null],
])('with no --key-env, a sweep of %s at %s under %j has the key %s', (api, url, variables, key) => {
  const env = { OPENAI_API_KEY: 'o', ANTHROPIC_API_KEY: 'a', ...variables };
  const endpoint = endpointOf({ api, url }, env);
  expect(endpoint.key).toBe(key);
  expect(endpoint.keyText.includes('--key-env')).toBe(key === null);
  expect(endpointOf({ api, url, keyEnv: 'OPENAI_API_KEY' }, env).key).toBe('o');
});

test('a prompt that is used again keeps its instructions and its parts', () => {
  const system = { role: 'system', content: 'Be brief.' };
  const part = { type: 'text', text: 'Why?' };
  expect(freshened([system, ...user([part]), ...user('And?')], () => 0)).toEqual([
    system,
    ...user([{ type: 'text', text: '[air air air air air air]\n' }, part]),
    ...user('And?'),
  ]);
});
