import { expect, test } from 'vitest';
import { durationFlag, readDuration, readSize } from '../../src/config/units.ts';

test.each([
  ['250ms', 250],
  ['1.5 s', 1500],
  ['.5s', 500],
  ['2 min', 120_000],
  ['2 Minutes', 120_000],
  ['1h30m', 5_400_000],
  [' 1h 30m 5s ', 5_405_000],
  ['1.1h', 3_960_000],
  ['1_500ms', 1500],
  ['7d', 604_800_000],
  ['2w', 1_209_600_000],
  ['0s', 0],
  ['0', 0],
])('%j is %d ms', (text, ms) => {
  expect(readDuration(text)).toBe(ms);
});

test.each([
  '5',
  '',
  's',
  '-1s',
  '1,5s',
  '1h30',
  '1m1m',
  '30m1h',
  '1M',
  '1 month',
  '1.2.3s',
  '99999999999999d',
])('%j is no duration', (text) => {
  expect(() => durationFlag('--for', text)).toThrow(
    `--for: expected a duration above zero with a unit, such as 250ms, 5s, 2m or 1h30m, but got "${text}".`,
  );
});

test.each([
  ['20KB', 20_000],
  ['1.5 GB', 1.5e9],
  ['500m', 5e8],
  ['2GiB', 2 ** 31],
  ['1Mi', 2 ** 20],
  ['100B', 100],
  ['100', null],
  ['1,5GB', null],
])('the size %j is %j', (text, bytes) => {
  expect(readSize(text)).toBe(bytes);
});
