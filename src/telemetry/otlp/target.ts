// Reads the standard OTEL_* variables without the SDK, which is loaded only if something is exported.
import { UserError } from '../../core/errors.ts';
import { printable } from '../../core/text.ts';

export type OtlpSignal = 'TRACES' | 'METRICS';

const PROTOCOLS = ['http/protobuf', 'http/json', 'grpc'] as const;

export interface OtlpTarget {
  /** What is sent, in a word. */
  noun: string;
  /** For showing. The exporter reads the whole endpoint from the environment itself. */
  origin: string;
  protocol: (typeof PROTOCOLS)[number];
}

const NOUNS: Record<OtlpSignal, string> = { TRACES: 'spans', METRICS: 'metrics' };

/** Where the variables send a signal, or null if they do not. `warn` is told of what they ask for in vain. */
export function otlpTarget(
  env: NodeJS.ProcessEnv,
  signal: OtlpSignal,
  warn: (message: string) => void,
  optional = false,
): OtlpTarget | null {
  const read = (key: string): [name: string, value: string] => {
    const own = `OTEL_EXPORTER_OTLP_${signal}_${key}`;
    const name = env[own]?.trim() ? own : `OTEL_EXPORTER_OTLP_${key}`;
    return [name, env[name]?.trim() ?? ''];
  };
  if (env.OTEL_SDK_DISABLED?.trim().toLowerCase() === 'true') return null;
  const [endpointName, endpoint] = read('ENDPOINT');
  // An endpoint alone turns on spans. Metrics have /metrics, so they are pushed only when asked for.
  const byDefault = signal === 'TRACES' && endpoint !== '';
  if (!(asksForOtlp(env, signal, warn) ?? byDefault)) return null;

  const refuse = (problem: string): null => {
    // The exporter variables are often set for a whole cluster, so they alone never keep the proxy from starting.
    if (byDefault && !optional) throw new UserError(problem);
    warn(`${problem} No ${NOUNS[signal]} are pushed.`);
    return null;
  };
  const [protocolName, written] = read('PROTOCOL');
  const protocol = PROTOCOLS.find((name) => name === (written.toLowerCase() || 'http/protobuf'));
  if (protocol === undefined) return refuse(`${protocolName} must be one of ${PROTOCOLS.join(', ')}.`);
  const standard = `http://localhost:${protocol === 'grpc' ? 4317 : 4318}`;
  // Only gRPC takes a bare host and port.
  const bare = protocol === 'grpc' && /^[^/]+$/.test(endpoint);
  const url = bare ? `https://${endpoint}` : endpoint || standard;
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) {
    return refuse(`${endpointName} must be an http or https URL, such as ${standard}.`);
  }
  return { noun: NOUNS[signal], origin: new URL(url)[bare ? 'host' : 'origin'], protocol };
}

/** What the signal's list of exporters says of OTLP, or null if there is no list. */
function asksForOtlp(
  env: NodeJS.ProcessEnv,
  signal: OtlpSignal,
  warn: (message: string) => void,
): boolean | null {
  const variable = `OTEL_${signal}_EXPORTER`;
  const written = (env[variable] ?? '').split(',').flatMap((name) => name.trim() || []);
  if (written.length === 0) return null;
  const lists = (name: string): boolean => written.some((entry) => entry.toLowerCase() === name);
  const served = signal === 'METRICS' ? ['otlp', 'prometheus', 'none'] : ['otlp', 'none'];
  const asked = lists('otlp') && !lists('none');
  const unserved = written.filter((name) => !served.includes(name.toLowerCase()));
  if (unserved.length > 0) {
    const names = printable(unserved.map((name) => `"${name}"`).join(' and '));
    const result = asked ? `The ${NOUNS[signal]} go over OTLP alone.` : `No ${NOUNS[signal]} are pushed.`;
    warn(
      `${variable} names ${names}, which tailspan cannot serve; it takes ${served.join(' or ')}. ${result}`,
    );
  }
  return asked;
}
