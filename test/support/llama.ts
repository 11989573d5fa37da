import { join } from 'node:path';
import { vi } from 'vitest';
import { shared } from './needs.ts';
import { freePort, runProcess, startProcess, tempDir } from './processes.ts';

/** What `describeWith` must find before `startLlama` can run. */
export const LLAMA_NEEDS = { programs: ['llama-server'], data: ['tiny-gguf.mjs'] };

/**
 * A real llama.cpp server on loopback, killed when the test file is done. Its model, `tiny`, has random weights:
 * it never stops by itself, so send `max_tokens`. `url` has no `/v1`; the server's own counters are at `/metrics`.
 */
export async function startLlama({ slots = 2 } = {}) {
  const model = join(tempDir(), 'tiny.gguf');
  const made = await runProcess(process.execPath, [shared('tiny-gguf.mjs'), model]);
  if (made.code !== 0) throw new Error(`The model could not be written: ${made.stderr}`);

  const port = await freePort();
  const flags = `--alias tiny --host 127.0.0.1 --port ${port} --offline --no-ui --metrics --threads 1 --cache-ram 0`;
  const sizes = `--parallel ${slots} --ctx-size ${8192 * slots}`;
  const server = startProcess('llama-server', ['--model', model, ...`${flags} ${sizes}`.split(' ')]);
  const url = `http://127.0.0.1:${port}`;
  const healthy = async () => {
    if (server.child.exitCode !== null) throw new Error(`llama-server exited: ${server.stderr}`);
    return fetch(`${url}/health`).then(
      (response) => response.ok,
      () => false,
    );
  };
  await vi.waitUntil(healthy, { timeout: 60_000, interval: 50 });
  return { url, child: server.child };
}
