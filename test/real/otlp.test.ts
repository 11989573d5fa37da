// MLflow is an OTLP receiver that installs without a container. It takes protobuf only.
import { spawnSync } from 'node:child_process';
import { realpathSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { beforeAll, expect, test, vi } from 'vitest';
import { dashboards, panelsOf } from '../support/dashboards.ts';
import { describeWith, which } from '../support/needs.ts';
import { freePort, startProcess, tempDir } from '../support/processes.ts';
import { chat, SSE, send, startServe, startUpstream, until } from '../support/proxy.ts';

/** Reads OTLP JSON with the official message definitions, which refuse an unknown field, and writes protobuf. */
const JSON_TO_PROTOBUF = `
import base64, json, sys
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2

def with_base64_ids(node):
    for key in node.keys() & {"traceId", "spanId", "parentSpanId"}:
        node[key] = base64.b64encode(bytes.fromhex(node[key])).decode()
    return node

request = trace_service_pb2.ExportTraceServiceRequest()
json_format.ParseDict(json.load(sys.stdin, object_hook=with_base64_ids), request)
sys.stdout.buffer.write(request.SerializeToString())
`;

describeWith({ programs: ['mlflow'] }, 'spans in MLflow', () => {
  const bin = dirname(realpathSync(which('mlflow')));
  let mlflow = '';

  beforeAll(async () => {
    const port = await freePort();
    mlflow = `http://127.0.0.1:${port}`;
    const flags = `--host 127.0.0.1 --port ${port} --workers 1 --backend-store-uri sqlite:///mlflow.db`;
    const env = {
      PATH: bin + delimiter + process.env.PATH,
      MLFLOW_DISABLE_TELEMETRY: 'true',
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: 'false',
      DO_NOT_TRACK: 'true',
    };
    startProcess('mlflow', ['server', ...flags.split(' ')], { env });
    await vi.waitFor(() => fetch(`${mlflow}/health`), { timeout: 170_000, interval: 200 });
  }, 180_000);

  /** Passes JSON exports on to MLflow as protobuf. */
  async function startTranslator() {
    const { url } = await startUpstream(async ({ body, response }) => {
      const python = spawnSync(join(bin, 'python'), ['-c', JSON_TO_PROTOBUF], { input: body });
      expect(python.stderr.toString()).toBe('');
      const headers = { 'content-type': 'application/x-protobuf', 'x-mlflow-experiment-id': '0' };
      const reply = await fetch(`${mlflow}/v1/traces`, { method: 'POST', headers, body: python.stdout });
      response.writeHead(reply.status).end('{}');
    });
    return url;
  }

  async function storedSpans(traceId) {
    const query = `trace_id=tr-${traceId}&allow_partial=true`;
    const { trace } = await (await fetch(`${mlflow}/api/3.0/mlflow/traces/get?${query}`)).json();
    return (trace?.spans ?? []).map((span) => ({
      ...span,
      attributes: Object.fromEntries(span.attributes.map(({ key, value }) => [key, Object.values(value)[0]])),
    }));
  }

  test.each(['http/protobuf', 'http/json'])(
    '%s: a stall is stored at once, and its request at the end',
    async (protocol) => {
      const upstream = await startUpstream();
      const config = join(tempDir(), 'tailspan.yaml');
      writeFileSync(config, 'budgets: [{ name: chat, stall: { gap: 100ms } }]');
      const proxy = await startServe(['--upstream', upstream.url, '--config', config], {
        env: {
          OTEL_EXPORTER_OTLP_ENDPOINT: protocol === 'http/json' ? await startTranslator() : mlflow,
          OTEL_EXPORTER_OTLP_PROTOCOL: protocol,
          OTEL_EXPORTER_OTLP_HEADERS: 'x-mlflow-experiment-id=0',
          OTEL_EXPORTER_OTLP_TIMEOUT: '40000',
        },
      });
      send(proxy.url, { headers: { 'x-tailspan-app': 'shop' } });
      const { response } = await upstream.next();
      response.writeHead(200, SSE).write(chat.token());
      const { id, traceId } = await until(() => proxy.lines().find(({ type }) => type === 'stall'));
      const stored = () => expect.poll(() => storedSpans(traceId), { timeout: 40_000, interval: 200 });

      await stored().toHaveLength(1);
      const [stall] = await storedSpans(traceId);
      expect(stall).toMatchObject({
        name: 'stall',
        attributes: { 'tailspan.id': id, 'tailspan.stall.kind': 'gap' },
      });
      const table = dashboards.flatMap(panelsOf).find(({ type }) => type === 'table');
      const columns = table.targets[0].query.match(/(?<=\bspan\.)[\w.]+/g);
      expect(Object.keys(stall.attributes)).toEqual(expect.arrayContaining(columns));

      response.end(chat.token() + chat.end(7, 2));
      await stored().toHaveLength(2);
      const request = (await storedSpans(traceId)).find(({ name }) => name === 'chat m');
      expect(request.span_id).toBe(stall.parent_span_id);
      expect(request.events.map(({ name }) => name)).toEqual(['first_token', 'last_token', 'flush']);
      expect(request.attributes).toMatchObject({
        'gen_ai.usage.input_tokens': 7,
        'gen_ai.usage.output_tokens': 2,
      });
      expect((await proxy.metrics()).sum('tailspan_dropped_total')).toBe(0);
    },
  );
});
