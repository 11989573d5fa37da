import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { z } from 'zod';
import { configJsonSchema } from '../../src/config/json-schema.ts';
import { ROOT } from '../support/needs.ts';

const read = (path) => readFileSync(join(ROOT, path), 'utf8');

/** Every key that the schema knows, with its own schema. */
function keysOf(node) {
  if (typeof node !== 'object' || node === null) return [];
  return [...Object.entries(node.properties ?? {}), ...Object.values(node).flatMap(keysOf)];
}

test('the committed JSON Schema is what `npm run generate` writes', () => {
  expect(read('config/tailspan.schema.json')).toBe(`${JSON.stringify(configJsonSchema(), null, 2)}\n`);
});

test('every key has a description and stands in the docs', () => {
  const docs = read('docs/config.md');
  for (const [key, { description }] of keysOf(configJsonSchema())) {
    expect(description, key).toBeTruthy();
    expect(docs).toMatch(new RegExp(`[\`.]${key}[\`.]`));
  }
});

test.each([
  [read('config/tailspan.example.yaml'), true],
  [`log: false\nbudgets:\nlimits:\n  apps: \${APPS}`, true],
  ['budgets: [{ stall: { gap: 5 } }]', false],
  ['budgets: [{ stall: { gpa: 5s } }]', false],
])('an editor judges sample %# as the loader does', (text, valid) => {
  expect(z.fromJSONSchema(configJsonSchema()).safeParse(parse(text)).success).toBe(valid);
});
