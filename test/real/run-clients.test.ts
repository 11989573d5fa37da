import { join } from 'node:path';
import { expect, test } from 'vitest';
import { answerHello } from '../support/hello.ts';
import { describeWith, ROOT } from '../support/needs.ts';
import { startPublicHosts } from '../support/offline.ts';
import { BIN } from '../support/processes.ts';
import { readLog } from '../support/proxy.ts';

const APP = [process.execPath, join(ROOT, 'test/support/sdk-app.mjs')];
const GEMINI = 'generativelanguage.googleapis.com';

/** The app's streamed calls, in the order in which it makes them. */
const STREAMS = [
  { call: 'openai', host: 'api.openai.com', api: 'openai.chat' },
  { call: 'azure', host: 'acme.openai.azure.com', api: 'openai.chat' },
  { call: 'anthropic', host: 'api.anthropic.com', api: 'anthropic.messages' },
  { call: 'gemini', host: GEMINI, api: 'gemini.generate' },
  { call: 'vertex', host: 'aiplatform.googleapis.com', api: 'gemini.generate' },
  { call: 'vercelOpenai', host: 'api.openai.com', api: 'openai.responses' },
  { call: 'vercelAnthropic', host: 'api.anthropic.com', api: 'anthropic.messages' },
];
const HOSTS = STREAMS.map(({ host }) => host);

/** Runs the app without `run` and with it. Returns the second run, which must not differ, and its records. */
async function compare(calls) {
  const { run } = await startPublicHosts([...HOSTS, 'llm.acme.test'], answerHello);
  const direct = await run([...APP, ...calls]);
  const measured = await run([process.execPath, BIN, 'run', '--', ...APP, ...calls]);

  expect(direct.code, direct.stderr).toBe(0);
  expect(measured.code, measured.stderr).toBe(0);
  expect(measured.stdout).toBe(direct.stdout);
  expect(measured.calls).toEqual(direct.calls);
  return {
    stdout: measured.stdout,
    hosts: measured.calls.map(({ headers }) => headers.host),
    records: readLog(join(measured.home, '.tailspan')).filter(({ type }) => type === 'request'),
  };
}

describeWith({ programs: ['openssl'], namespaces: true }, 'under `run`, with no setting', () => {
  test("the SDKs' calls reach their providers unchanged, and are timed", async () => {
    const { stdout, hosts, records } = await compare(STREAMS.map(({ call }) => call));

    expect(stdout).toBe('Hello there\n'.repeat(STREAMS.length));
    expect(hosts).toEqual(HOSTS);
    expect(records.toSorted((a, b) => a.at.localeCompare(b.at))).toMatchObject(
      STREAMS.map(({ api }) => ({ api, model: 'm', outcome: 'ok', firstTokenMs: expect.any(Number) })),
    );
  });

  test("Google's upload, and a call to a server named in `.env`, go where they did", async () => {
    const { stdout, hosts } = await compare(['upload', 'dotenv']);

    expect(stdout).toBe('files/1\nHello there\n');
    expect(hosts).toEqual([GEMINI, GEMINI, 'llm.acme.test']);
  });
});
