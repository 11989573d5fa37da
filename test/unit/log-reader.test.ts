import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { buildReport } from '../../src/analysis/report.ts';
import { readIsoTime } from '../../src/log/iso-time.ts';
import { findLogFiles } from '../../src/log/log-files.ts';
import { readLog } from '../../src/log/reader.ts';
import { atMs, requestRecord, requests, toJsonl } from '../support/log-lines.ts';
import { tempDir } from '../support/processes.ts';

function folder(files) {
  const dir = tempDir();
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), content);
  }
  return dir;
}

async function read(...paths) {
  const lines = [];
  return { lines, ...(await readLog(await findLogFiles(paths), {}, (line) => lines.push(line))) };
}
const readText = (content) => read(folder({ 'a.jsonl': content }));

// Several chunks long, so that lines and characters are cut at their edges.
const records = requests(600, () => ({ model: '模型'.repeat(40) }));
const text = toJsonl(records);
const utf16 = Buffer.from(`\ufeff${text}`, 'utf16le');

test.each([
  ['as written', text],
  ['with a BOM, CRLF and blank lines', `\ufeff${text.replaceAll('\n', '\r\n \r\n')}`],
  ['with CR alone', text.replaceAll('\n', '\r')],
  ['without a last newline', text.trimEnd()],
  ['gzipped under a plain name', gzipSync(text)],
  ['as two gzip members', Buffer.concat([gzipSync(text.slice(0, 999)), gzipSync(text.slice(999))])],
  ['in UTF-16', utf16],
  ['in big-endian UTF-16', Buffer.from(utf16).swap16()],
])('a log %s reads the same', async (_, content) => {
  expect(await readText(content)).toEqual({ lines: records, skippedLines: 0, warnings: [] });
});

test('broken lines are counted and placed, and unknown types are not among them', async () => {
  const good = toJsonl([requestRecord()]);
  const huge = `{"type":"request","pad":"${'x'.repeat(3e6)}"}\n`;
  const reading = await readText(`${good}null\n{"type":"future"}\n${huge}${good}[1]\n${good.slice(0, 50)}`);
  expect(reading.lines).toHaveLength(2);
  expect(reading.skippedLines).toBe(4);
  expect(reading.warnings[0]).toMatch(/skipped 4 lines.*a\.jsonl:2, .*a\.jsonl:4, .*a\.jsonl:6 and more/);
});

test('a gzip file that was cut short gives what it holds, and says so', async () => {
  const packed = gzipSync(text);
  const { lines, warnings } = await readText(packed.subarray(0, packed.length - 200));
  expect(lines.length).toBeGreaterThan(500);
  expect(warnings[0]).toMatch(/damaged or unfinished gzip/);
});

test("replicas' folders are read at any depth, and no log twice", async () => {
  const [one, two, three, four] = requests(4).map((record) => toJsonl([record]));
  const dir = folder({
    'east/a.jsonl': one,
    'east/a.jsonl.gz': gzipSync(one),
    'west/deep/a.jsonl.gz': gzipSync(two),
    'rotated.jsonl': three,
    'rotated.jsonl.gz': gzipSync(four),
    'notes.txt': 'no log',
  });
  symlinkSync(dir, join(dir, 'west/circle'));
  symlinkSync(join(dir, 'gone'), join(dir, 'dangling.jsonl'));
  const { lines, warnings } = await read(dir, join(dir, 'east/a.jsonl'), `${dir}/east/../east`);
  expect(lines.map(({ at }) => at).sort()).toEqual([0, 1000, 2000, 3000].map(atMs));
  expect(warnings).toEqual([]);
});

test('a demo or a sweep is not read along with real traffic, unless it is named', async () => {
  const [real, demo, sweep] = requests(3).map((record) => toJsonl([record]));
  const trials = { 'tailspan-demo/a.jsonl': demo, 'tailspan-sweep/a.jsonl': sweep };
  const times = async (...paths) => (await read(...paths)).lines.map(({ at }) => at).sort();
  const dir = folder({ ...trials, 'z.jsonl': real });
  expect(await times(dir)).toEqual([atMs(0)]);
  expect(await times(dir, join(dir, 'tailspan-sweep'))).toEqual([0, 2000].map(atMs));
  expect(await times(folder(trials))).toEqual([1000, 2000].map(atMs));
});

test('a minimal record counts', async () => {
  const { lines } = await readText(
    '{"type":"request","totalMs":5}\n{"type":"request","totalMs":1,"status":500}',
  );
  expect(buildReport(lines).groups).toMatchObject([
    { key: { model: null }, outcomes: { ok: 1, upstream_error: 1 }, measures: { total: { n: 1, max: 5 } } },
  ]);
});

test("Python's NaN costs a field and not its line", async () => {
  const { lines, warnings } = await readText(
    '{"type": "request", "queueMs": NaN, "totalMs": 5, "maxGapMs": -Infinity}',
  );
  expect(lines).toMatchObject([{ queueMs: null, totalMs: 5, maxGapMs: null }]);
  expect(warnings.join()).toContain('queueMs (1)');
});

test('a JSON array is told how to become a log', async () => {
  expect((await readText(JSON.stringify(requests(2), null, 2))).warnings[0]).toContain("jq -c '.[]'");
});

test('no value of the wrong type, in any field, spoils a figure', async () => {
  const good = requestRecord({ firstTokenMs: 100, lastTokenMs: 900, task: 't', taskSource: 'header' });
  const bad = Object.keys(good).flatMap((field) =>
    ['12 s', -1, 1e300, true, [null], { toString: 1 }, null].map((value) => ({ ...good, [field]: value })),
  );
  const { lines, warnings } = await readText(toJsonl(bad));
  const { groups } = buildReport(lines);
  expect(groups.map(({ measures }) => [measures.total.avg, measures.firstToken.avg])).toEqual(
    groups.map(() => [1000, 100]),
  );
  expect(warnings.join()).toContain('totalMs (6)');
});

test('a time is ISO, and UTC unless it says otherwise', () => {
  const same = [
    '2026-07-27T08:00Z',
    '2026-07-27 08:00:00',
    '2026-07-27T10:00:00.000000+02:00',
    '2026-07-27T03:00-0500',
  ];
  expect(same.map(readIsoTime)).toEqual(same.map(() => Date.parse(atMs(0))));
  expect(['5', '01/02/2026', '2026-02-30', '2026-07-27T25:00Z', ''].map(readIsoTime)).toEqual(
    Array(5).fill(null),
  );
});
