import { startUpstream } from './proxy.ts';

const plain = (value) => value.arrayValue?.values.map(plain) ?? Object.values(value)[0];
const byKey = (attributes) => Object.fromEntries(attributes.map(({ key, value }) => [key, plain(value)]));

/** An OTLP/JSON receiver. `mode` is `ok`, `hang`, `reset` or a status, and may be changed at any time. */
export async function startCollector(mode = 'ok') {
  const collector = { mode, spans: [] };
  const server = await startUpstream(({ response, body }) => {
    if (collector.mode === 'hang') return;
    if (collector.mode === 'reset') return void response.socket.resetAndDestroy();
    if (collector.mode !== 'ok') return void response.writeHead(collector.mode).end();
    for (const { resource, scopeSpans } of JSON.parse(body).resourceSpans) {
      for (const span of scopeSpans.flatMap(({ spans }) => spans)) {
        collector.spans.push({
          ...span,
          attributes: byKey(span.attributes),
          resource: byKey(resource.attributes),
        });
      }
    }
    response.end('{}');
  });
  const env = {
    OTEL_EXPORTER_OTLP_ENDPOINT: server.url,
    OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json',
    OTEL_BSP_SCHEDULE_DELAY: '20',
  };
  return Object.assign(collector, { env, calls: server.calls });
}
