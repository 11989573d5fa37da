import { UserError } from '../core/errors.ts';
import type { Losses } from '../core/sink.ts';
import { otlpTarget } from '../telemetry/otlp/target.ts';
import type { SpanSink } from '../telemetry/spans/spans.ts';

/** Null unless the OTEL_* variables ask for spans. If they are `optional`, no setting is an error. */
export async function startSpans(
  losses: Losses,
  warn: (message: string) => void,
  optional: boolean,
): Promise<SpanSink | null> {
  try {
    const target = otlpTarget(process.env, 'TRACES', warn);
    return target && new (await import('../telemetry/spans/spans.ts')).SpanSink(target, losses, warn);
  } catch (error) {
    if (error instanceof UserError && !optional) throw error;
    // The SDK's own message can quote a header's value.
    const refused = 'The exporter refused its settings; check OTEL_EXPORTER_OTLP_HEADERS.';
    warn(`${error instanceof UserError ? error.message : refused} No spans are pushed.`);
    return null;
  }
}
