// MLflow's Python holds the official OTLP message definitions, which is all that this file uses of it.
import { spawnSync } from 'node:child_process';
import { realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { METRICS } from '../../src/core/metrics.ts';
import { describeWith, which } from '../support/needs.ts';
import { pointsIn } from '../support/otlp-metrics.ts';
import { answerChat, send, startServe, startUpstream } from '../support/proxy.ts';

/** Reads a request in either encoding, fails on a field that the definitions lack, and prints what they made of it. */
const THROUGH_DEFINITIONS = `
import sys
from google.protobuf import json_format
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2

request = metrics_service_pb2.ExportMetricsServiceRequest()
body = sys.stdin.buffer.read()
if sys.argv[1] == "application/json":
    json_format.Parse(body, request)
else:
    request.ParseFromString(body)
size = request.ByteSize()
request.DiscardUnknownFields()
assert request.ByteSize() == size, "unknown fields"
print(json_format.MessageToJson(request))
`;

describeWith({ programs: ['mlflow'] }, 'metrics under the official OTLP definitions', () => {
  const python = join(dirname(realpathSync(which('mlflow'))), 'python');

  test.each([
    ['http/protobuf', 'cumulative', 'application/x-protobuf'],
    ['http/json', 'delta', 'application/json'],
    ['', 'delta', 'application/x-protobuf'],
  ])('protocol "%s", %s', async (protocol, temporality, type) => {
    const taken = [];
    const collector = await startUpstream(({ request, response, body }) => {
      if (request.headers['content-type'] !== type) return void response.writeHead(415).end();
      taken.push(body);
      response.end();
    });
    const proxy = await startServe(['--upstream', (await startUpstream(answerChat)).url], {
      env: {
        OTEL_METRICS_EXPORTER: 'otlp',
        OTEL_EXPORTER_OTLP_METRICS_ENDPOINT: `${collector.url}/own/path`,
        OTEL_EXPORTER_OTLP_PROTOCOL: protocol,
        OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE: temporality,
      },
    });
    await send(proxy.url).done;
    proxy.child.kill('SIGTERM');
    await proxy.exited;

    const points = taken.flatMap((input) => {
      const { stdout, stderr } = spawnSync(python, ['-c', THROUGH_DEFINITIONS, type], { input });
      expect(stderr.toString()).toBe('');
      return pointsIn(JSON.parse(stdout));
    });
    const pointOf = (metric) => points.find(({ name }) => name === metric.name);
    const aggregationTemporality = `AGGREGATION_TEMPORALITY_${temporality.toUpperCase()}`;
    expect(pointOf(METRICS.requests)).toMatchObject({
      asDouble: 1,
      isMonotonic: true,
      aggregationTemporality,
    });
    expect(pointOf(METRICS.buildInfo)).toMatchObject({ kind: 'gauge', asDouble: 1 });
    expect(pointOf(METRICS.queue)).toMatchObject({ count: '1', zeroCount: '1' });
    const { positive, scale, ...total } = pointOf({ name: 'gen_ai.server.request.duration' });
    expect(total).toMatchObject({ count: '1', aggregationTemporality });
    expect(positive.bucketCounts).toEqual(['1']);
    const [low, high] = [0, 1].map((step) => 1000 * 2 ** (((positive.offset ?? 0) + step) / 2 ** scale));
    expect(proxy.records()[0].totalMs).toSatisfy((totalMs) => totalMs > low && totalMs <= high);
  });
});
