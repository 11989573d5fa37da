import { expect, test } from 'vitest';
import { startCollector } from '../support/collector.ts';
import { configFile } from '../support/config.ts';
import { answerStatus } from '../support/fallback.ts';
import { runCli } from '../support/processes.ts';
import { answerChat, CHAT, send, startServe, startUpstream, until } from '../support/proxy.ts';

async function startOutage() {
  const [own, standby] = [await startUpstream(answerStatus(529)), await startUpstream(answerChat)];
  const config = configFile(`upstreams:
  - name: openai
    url: ${own.url}/v1
    fallback: { url: "${standby.url}/their/v1?code=hush", headers: { api-key: hush }, for: hush-ours }
`);
  return { own, standby, config };
}
const headers = { authorization: 'Bearer hush-ours' };

test('every output names the fallback, and none its secrets', { timeout: 120_000 }, async () => {
  const { own, standby, config } = await startOutage();
  const collector = await startCollector();
  const serve = await startServe(['--config', config], { env: collector.env });
  expect((await send(serve.url, { headers }).done).status).toBe(200);
  await until(() => serve.records().length === 1 && collector.spans.length === 3);

  const servers = collector.spans.map(
    ({ attributes }) => `${attributes['tailspan.replica']} ${attributes['server.port']}`,
  );
  expect(new Set(servers)).toEqual(
    new Set([`127.0.0.1:${own.port} ${own.port}`, `fallback ${standby.port}`]),
  );
  expect(serve.stderr).toContain(`${standby.url}/their/v1 (fallback)`);
  const report = await runCli(['report'], { cwd: serve.cwd });
  expect(report.stdout).toContain('The fallback answered 1 request (100%).');
  const pages = ['metrics', 'api/overview', 'api/requests'].map(async (path) =>
    (await fetch(`${serve.adminUrl}/${path}`)).text(),
  );
  const outputs = [serve.stdout, serve.stderr, serve.lines(), collector.spans, await Promise.all(pages)];
  expect(JSON.stringify(outputs)).not.toContain('hush');
});

test('a command under `run` is rescued too', { timeout: 120_000 }, async () => {
  const { standby, config } = await startOutage();
  const request = JSON.stringify({ method: 'POST', headers, body: JSON.stringify(CHAT) });
  const script = `fetch(process.env.OPENAI_BASE_URL + '/chat/completions', ${request}).then(({ status }) => console.log(status))`;
  const { stdout } = await runCli(['run', '--config', config, '--', process.execPath, '-e', script], {
    env: { TAILSPAN_ADMIN: '0' },
  });
  expect([stdout, standby.calls[0]?.request.url]).toEqual(['200\n', '/their/v1/chat/completions?code=hush']);
});
