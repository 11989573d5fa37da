import { expect, test } from 'vitest';
import { matchBudget } from '../../src/core/budget.ts';

const budget = (name, match) => ({ name, match, stall: {}, objectives: [] });

test.each([
  ['gpt-4o*', 'gpt-4o', true],
  ['gpt-4o*', 'gpt-4o-mini', true],
  ['gpt-4o', 'gpt-4o-mini', false],
  ['*llama*', 'meta/llama-4', true],
  ['gpt-4.1', 'gpt-411', false],
  ['o?', 'o3', true],
  ['a*b*c', 'abxbc', true],
  ['a*b*c', 'abxbcd', false],
  ['*', null, true],
  ['x*', null, false],
])('glob %s against %s is %s', (glob, model, matches) => {
  expect(matchBudget([budget('b', { model: glob })], { model }).name).toBe(matches ? 'b' : 'default');
});

test('the first budget whose every glob matches wins', () => {
  const budgets = [
    budget('both', { model: 'm', app: 'a' }),
    budget('model', { model: 'm' }),
    budget('rest', {}),
  ];
  expect(matchBudget(budgets, { model: 'm', app: 'a' }).name).toBe('both');
  expect(matchBudget(budgets, { model: 'm', app: 'z' }).name).toBe('model');
  expect(matchBudget(budgets, { model: 'z' }).name).toBe('rest');
});

test('stages and requests never share a budget', () => {
  expect(matchBudget([budget('rest', {})], { stage: 'retrieval' }).name).toBe('default');
  expect(matchBudget([budget('stages', { stage: '*' })], { model: 'm' }).name).toBe('default');
  expect(matchBudget([budget('stages', { stage: 'ret*' })], { stage: 'retrieval' }).name).toBe('stages');
});
