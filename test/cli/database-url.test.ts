import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { loadBudgetSettings, loadSettings } from '../../src/config/load.ts';
import { databaseName } from '../../src/core/database-url.ts';
import { freePort, runCli, tempDir } from '../support/processes.ts';
import { answerChat, send, startServe, startUpstream } from '../support/proxy.ts';

const URL = 'postgres://me:s3cret@127.0.0.1:1/name';

function written(text, name = 'tailspan.yaml') {
  const path = join(tempDir(), name);
  writeFileSync(path, text);
  return path;
}

test('the flag beats the variable, which beats the file', () => {
  const config = written(`database: ${URL}1\nlog: { maxAge: false }`);
  const env = { TAILSPAN_DATABASE: `${URL}2` };
  expect(loadSettings({ config }, {}).database).toEqual({ url: `${URL}1`, maxAgeMs: Infinity });
  expect(loadSettings({ config }, env).database.url).toBe(`${URL}2`);
  expect(loadSettings({ config, database: `${URL}3` }, env).database.url).toBe(`${URL}3`);
});

test('a command that is given a path needs no URL', () => {
  const config = written(`database: \${URL}`);
  expect(loadBudgetSettings({ config }, {}).database).toBeNull();
  expect(() => loadBudgetSettings({ config, needsDatabase: true }, {})).toThrow('URL');
});

test.each([
  ['postgresql://me:s3@cret@db/name?sslmode=require', 'db/name'],
  ['postgres://db:5433/name?password=s3cret', 'db:5433/name'],
  ['postgres://me:s3cret@/name?host=/run/postgresql', '/name'],
])('%s is called %s', (database, name) => {
  expect(databaseName(loadSettings({ database }, {}).database.url)).toBe(name);
});

test.each([
  'postgres://me:12/s3cret@db/name',
  'postgres://me:12#s3cret@db/name',
  'postgres://me:12?s3cret@db/name',
  'host=db password=s3cret',
  'mysql://me:s3cret@db/name',
])('%s is refused without being repeated', (database) => {
  expect(() => loadSettings({ database }, {})).toThrow(/^--database: expected a URL(?!.*s3cret)/);
});

test('a URL in the wrong place is not repeated', async () => {
  const slips = [
    ['requests', URL],
    ['serve', `--databse=${URL}`],
    ['validate', written(`database: "${URL}`)],
    ['validate', written(`database:${URL}\nlisten: 1`)],
  ];
  for (const { code, stderr } of await Promise.all(slips.map((args) => runCli(args)))) {
    expect(code).toBe(2);
    expect(stderr).not.toContain('s3cret');
  }
}, 60_000);

test('the driver is loaded only with a database, and lines are numbered only then', async () => {
  const upstream = await startUpstream(answerChat);
  const spy = `process.on('exit', () => console.log('driver', Object.keys(require.cache).some((path) => path.includes('/pg/'))))`;
  const env = { NODE_OPTIONS: `--require ${written(spy, 'spy.cjs')}` };
  const serve = async (...args) => {
    const proxy = await startServe(['--upstream', upstream.url, ...args], { env });
    expect((await send(proxy.url).done).status).toBe(200);
    proxy.child.kill('SIGTERM');
    await proxy.exited;
    const [{ instance, seq }] = proxy.records();
    return [proxy.stdout.includes('driver true'), typeof instance, seq];
  };
  const down = `postgres://127.0.0.1:${await freePort()}/name`;
  expect(await Promise.all([serve(), serve('--database', down)])).toEqual([
    [false, 'string', undefined],
    [true, 'string', 1],
  ]);
}, 60_000);
