import { expect, test } from 'vitest';
import { otlpTarget } from '../../src/telemetry/otlp/target.ts';

const ORIGIN = 'http://127.0.0.1:1';
const ENDPOINT = { OTEL_EXPORTER_OTLP_ENDPOINT: `${ORIGIN}/secret` };
const GRPC = { OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc' };
const STANDARD = 'http://localhost:4318';

test.each([
  ['TRACES', {}, null, null],
  ['TRACES', ENDPOINT, ORIGIN, null],
  ['TRACES', { ...ENDPOINT, OTEL_TRACES_EXPORTER: ' ' }, ORIGIN, null],
  ['TRACES', { ...ENDPOINT, OTEL_TRACES_EXPORTER: ' NONE ' }, null, null],
  ['TRACES', { ...ENDPOINT, OTEL_TRACES_EXPORTER: 'otlp,none' }, null, null],
  [
    'TRACES',
    { ...ENDPOINT, OTEL_TRACES_EXPORTER: 'Console' },
    null,
    /OTEL_TRACES_EXPORTER names "Console".*No spans/,
  ],
  ['TRACES', { ...ENDPOINT, OTEL_TRACES_EXPORTER: 'zipkin, OTLP' }, ORIGIN, /"zipkin".*OTLP alone/],
  ['TRACES', { ...ENDPOINT, OTEL_SDK_DISABLED: 'TRUE' }, null, null],
  ['TRACES', { OTEL_TRACES_EXPORTER: 'Otlp' }, STANDARD, null],
  [
    'TRACES',
    { OTEL_TRACES_EXPORTER: 'otlp', OTEL_EXPORTER_OTLP_PROTOCOL: 'thrift' },
    null,
    /_PROTOCOL must be/,
  ],
  ['TRACES', { OTEL_TRACES_EXPORTER: 'otlp', ...GRPC }, 'http://localhost:4317', null],
  ['TRACES', { OTEL_EXPORTER_OTLP_ENDPOINT: '127.0.0.1:1', ...GRPC }, '127.0.0.1:1', null],
  ['TRACES', { OTEL_EXPORTER_OTLP_METRICS_ENDPOINT: ORIGIN }, null, null],
  ['METRICS', ENDPOINT, null, null],
  ['METRICS', { ...ENDPOINT, OTEL_METRICS_EXPORTER: 'prometheus' }, null, null],
  ['METRICS', { OTEL_EXPORTER_OTLP_METRICS_ENDPOINT: ORIGIN, OTEL_METRICS_EXPORTER: 'OTLP' }, ORIGIN, null],
])('%s under %j go to %s', (signal, env, origin, warning) => {
  const warnings = [];
  expect(otlpTarget(env, signal, (message) => warnings.push(message))?.origin ?? null).toBe(origin);
  expect(warnings).toEqual(warning === null ? [] : [expect.stringMatching(warning)]);
});

test("the protocol is protobuf by default, a signal's own comes first, and an unknown one is refused", () => {
  expect(otlpTarget(ENDPOINT, 'TRACES', () => {}).protocol).toBe('http/protobuf');
  const env = { ...ENDPOINT, OTEL_EXPORTER_OTLP_PROTOCOL: 'thrift' };
  expect(() => otlpTarget(env, 'TRACES', () => {})).toThrow('OTEL_EXPORTER_OTLP_PROTOCOL must be');
  const own = { ...env, OTEL_EXPORTER_OTLP_TRACES_PROTOCOL: 'HTTP/Json' };
  expect(otlpTarget(own, 'TRACES', () => {}).protocol).toBe('http/json');
});
