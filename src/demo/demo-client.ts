// What the demo's apps would do with an SDK: stream a reply through the proxy, and report their own timings.
import { createInterface } from 'node:readline';
import { Agent, type Dispatcher, request } from 'undici';
import { FAULT_HEADER, type SimFault, TOOL_HEADER } from './models.ts';

export interface DemoMessage {
  role: 'system' | 'user' | 'assistant';
  content: string;
}

interface DemoPrompt {
  app: string;
  model: string;
  messages: DemoMessage[];
  anthropic?: boolean;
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

interface DemoClient {
  /** Rejects when the call fails. */
  ask(prompt: DemoPrompt): Promise<DemoReply>;
  report(kind: 'client' | 'stage', body: object): Promise<void>;
  /** Hangs up on every open call. */
  close(): Promise<void>;
}

interface DemoStreamEvent {
  choices?: { delta: { content?: string } }[];
  delta?: { text?: string };
}

export function createDemoClient(proxyUrl: string): DemoClient {
  // An agent of our own, so that no HTTP_PROXY setting comes between us and loopback.
  const dispatcher = new Agent();
  const post = (
    path: string,
    body: object,
    headers: Record<string, string | undefined> = {},
  ): Promise<Dispatcher.ResponseData> =>
    request(new URL(path, proxyUrl), {
      dispatcher,
      method: 'POST',
      headers: { 'content-type': 'application/json', ...headers },
      body: JSON.stringify(body),
    });

  return {
    async ask({ app, model, messages, anthropic, task, fault, tool }) {
      const startedAt = performance.now();
      const options = anthropic ? { max_tokens: 1024 } : { stream_options: { include_usage: true } };
      const { statusCode, headers, body } = await post(
        anthropic ? '/v1/messages' : '/v1/chat/completions',
        { model, messages, stream: true, ...options },
        { 'x-tailspan-app': app, 'x-tailspan-task': task, [FAULT_HEADER]: fault, [TOOL_HEADER]: tool },
      );
      let text = '';
      let firstTokenMs: number | null = null;
      for await (const line of createInterface(body)) {
        if (!line.startsWith('data: {')) continue;
        const event: DemoStreamEvent = JSON.parse(line.slice('data: '.length));
        text += event.choices?.[0]?.delta.content ?? event.delta?.text ?? '';
        if (text !== '') firstTokenMs ??= performance.now() - startedAt;
      }
      if (statusCode !== 200) throw new Error(`The call failed with status ${statusCode}.`);
      const id = String(headers['x-tailspan-id']);
      return { id, text, firstTokenMs, totalMs: performance.now() - startedAt };
    },
    async report(kind, body) {
      await (await post(`/_tailspan/${kind}`, body)).body.dump();
    },
    close: () => dispatcher.destroy(),
  };
}
