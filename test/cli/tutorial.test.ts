// Follows docs/tutorial.md as a reader does: saves its files, runs its commands and looks for its output.
import { appendFileSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { codeBlocks } from '../support/markdown.ts';
import { ROOT } from '../support/needs.ts';
import { BIN, freePort, startProcess, tempDir } from '../support/processes.ts';

const REQUEST_ID = /\b01[0-9A-Z]{24}\b/;

/** Text without what differs from run to run: ids, times and the widths of columns. */
const shapeOf = (text) =>
  text
    .replace(new RegExp(REQUEST_ID, 'g'), 'ID')
    .replace(/\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d/g, 'TIME')
    .replace(/[\d.]+ m?s\b/g, 'DURATION')
    .replace(/ +[\d.,]+\/s/g, '')
    .replace(/ +/g, ' ');

function readersFolder() {
  const folder = tempDir();
  symlinkSync(join(ROOT, 'examples'), join(folder, 'examples'));
  mkdirSync(join(folder, 'node_modules/.bin'), { recursive: true });
  writeFileSync(join(folder, 'package.json'), '{}');
  symlinkSync(BIN, join(folder, 'node_modules/.bin/tailspan'));
  return folder;
}

test('the tutorial does what it says', { timeout: 240_000 }, async () => {
  const cwd = readersFolder();
  const ports = { 8400: await freePort(), 8401: await freePort(), 4080: await freePort() };
  const env = {
    TAILSPAN_LISTEN: `${ports[4080]}`,
    TAILSPAN_ADMIN: '0',
    npm_config_offline: 'true',
    npm_config_update_notifier: 'false',
  };
  const terminals = [];
  const screenOf = ({ stdout, stderr }) => `${stdout}\n${stderr}`;
  let proxy = null;
  let listedId = null;
  const replies = [];

  const records = () =>
    readdirSync(join(cwd, '.tailspan'))
      .filter((name) => name.endsWith('.jsonl'))
      .flatMap((name) =>
        readFileSync(join(cwd, '.tailspan', name), 'utf8')
          .split('\n')
          .slice(0, -1),
      )
      .map((line) => JSON.parse(line))
      .filter(({ type }) => type === 'request');

  async function pressCtrlC() {
    if (proxy === null) return;
    process.kill(-proxy.child.pid, 'SIGINT');
    await proxy.exited;
  }

  async function type(command) {
    if (command.includes('tailspan serve')) await pressCtrlC();
    const terminal = startProcess('sh', ['-c', command.replace(REQUEST_ID, listedId)], { cwd, env });
    terminals.push(terminal);
    if (command.includes('tailspan serve')) proxy = terminal;
    if (/serve/.test(command)) {
      await expect.poll(() => screenOf(terminal), { timeout: 60_000 }).toMatch(/is running|is at/);
      return;
    }
    expect(await terminal.exited, `${command}${screenOf(terminal)}`).toBe(0);
    if (command.includes('tailspan requests')) [listedId] = REQUEST_ID.exec(terminal.stdout);
    if (command.includes('ask.mjs')) {
      replies.push(terminal.stdout.split('\n')[0]);
      // A reader needs longer to get to the next step than the record needs to get to the disk.
      await expect.poll(records).toHaveLength(replies.length);
    }
  }

  for (const block of codeBlocks('docs/tutorial.md')) {
    const text = block.text.replace(/\b(840[01]|4080)\b/g, (port) => ports[port]);
    if (block.language === 'sh') await type(text);
    else if (block.language === 'yaml') {
      // A block is either the whole file, or lines to add at its end.
      (text.startsWith('upstreams:') ? writeFileSync : appendFileSync)(join(cwd, 'tailspan.yaml'), text);
    } else {
      for (const line of text.split('\n').filter(Boolean)) {
        await expect
          .poll(() => shapeOf(terminals.map(screenOf).join('\n')), { message: block.place })
          .toContain(shapeOf(line).replace('…', '').trim());
      }
    }
  }
  await pressCtrlC();

  expect(new Set(replies).size).toBe(1);
  const inOrder = records().sort((one, other) => one.at.localeCompare(other.at));
  expect(inOrder.map(({ stalls }) => stalls.map(({ kind }) => kind))).toEqual([[], ['gap'], ['gap'], [], []]);
  expect(inOrder.at(-1).replica).toBe('fallback');
  expect(inOrder.at(-2).attempts).toMatchObject([
    { stalls: [{ kind: 'gap' }], won: false },
    { reason: 'stalled', won: true },
  ]);
});
