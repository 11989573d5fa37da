// What the demo's apps would do with an SDK: stream a reply through the proxy, and report their own timings.
import { createInterface } from 'node:readline';
import { Pool } from 'undici';
import { FAULT_HEADER, type SimFault, TOOL_HEADER } from './models.ts';

const JSON_BODY = { 'content-type': 'application/json' };

export interface DemoMessage {
  role: 'system' | 'user' | 'assistant';
  content: string;
}

interface DemoPrompt {
  app: string;
  model: string;
  messages: DemoMessage[];
  task?: string;
  fault?: SimFault;
  /** The tool that the reply is to call. */
  tool?: string;
}

interface DemoReply {
  id: string;
  text: string;
  firstTokenMs: number | null;
  totalMs: number;
}

export class DemoClient {
  /** Our own, so that no HTTP_PROXY setting comes between us and loopback. */
  readonly #pool: Pool;

  constructor(proxyUrl: string) {
    this.#pool = new Pool(proxyUrl);
  }

  /** Rejects when the call fails. */
  async ask({ app, model, messages, task, fault, tool }: DemoPrompt): Promise<DemoReply> {
    const startedAt = performance.now();
    const labels = { 'x-tailspan-app': app, 'x-tailspan-task': task };
    const { statusCode, headers, body } = await this.#pool.request({
      method: 'POST',
      path: '/v1/chat/completions',
      headers: { ...JSON_BODY, ...labels, [FAULT_HEADER]: fault, [TOOL_HEADER]: tool },
      body: JSON.stringify({ model, messages, stream: true }),
    });
    let text = '';
    let firstTokenMs: number | null = null;
    for await (const line of createInterface(body)) {
      if (!line.startsWith('data: {')) continue;
      text += JSON.parse(line.slice('data: '.length)).choices[0].delta.content ?? '';
      if (text !== '') firstTokenMs ??= performance.now() - startedAt;
    }
    if (statusCode !== 200) throw new Error(`The call failed with status ${statusCode}.`);
    const id = String(headers['x-tailspan-id']);
    return { id, text, firstTokenMs, totalMs: performance.now() - startedAt };
  }

  async report(kind: 'client' | 'stage', timings: object): Promise<void> {
    const post = { method: 'POST', headers: JSON_BODY, body: JSON.stringify(timings) };
    await (await this.#pool.request({ ...post, path: `/_tailspan/${kind}` })).body.dump();
  }

  /** Hangs up on every open call. */
  close(): Promise<void> {
    return this.#pool.destroy();
  }
}
