import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { describeWith } from '../support/needs.ts';
import { freePort, startProcess, tempDir } from '../support/processes.ts';
import { chat, SSE, send, startProxy, startUpstream, until } from '../support/proxy.ts';

describeWith({ programs: ['nginx'] }, 'behind nginx with its default buffering', () => {
  test('each event arrives before the next is sent, and a cut stream stays cut', async () => {
    const upstream = await startUpstream();
    const proxy = await startProxy(upstream.url);
    const [dir, port] = [tempDir(), await freePort()];
    const paths = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
      (name) => `${name}_temp_path ${dir};`,
    );
    const server = `server { listen 127.0.0.1:${port}; location / { proxy_pass ${proxy.url}; } }`;
    const config = `daemon off; master_process off; pid pid; events {} http { access_log off; ${paths.join(' ')} ${server} }`;
    writeFileSync(join(dir, 'nginx.conf'), config);
    startProcess('nginx', ['-p', dir, '-c', 'nginx.conf', '-e', 'stderr']);
    const url = `http://127.0.0.1:${port}`;
    await until(async () => (await send(url, { path: '/_tailspan/x' }).done).status);

    const client = send(url);
    const { response } = await upstream.next();
    response.writeHead(200, SSE);
    for (let count = 1; count <= 10; count++) {
      response.write(chat.token());
      await until(() => client.text() === chat.token().repeat(count));
    }
    response.socket.resetAndDestroy();
    expect((await client.done).complete).toBe(false);
  });
});
