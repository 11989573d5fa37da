import { DiagLogLevel, diag } from '@opentelemetry/api';
import { core } from '@opentelemetry/sdk-node';
import type { Losses } from '../../core/sink.ts';
import { codeOf, errorCode } from '../../core/text.ts';

/** What the SDK's exporters of every signal have in common. They read the OTEL_* variables, and retry. */
interface Exporter<Batch> {
  export(batch: Batch, done: (result: core.ExportResult) => void): void;
}

/** The SDK tells of a partial success only in its log, just before it calls that export a success. */
let justRejected = 0;

function hearPartialSuccess(message: string, detail: unknown): void {
  if (!message.startsWith('Received Partial Success')) return;
  const { rejectedSpans, rejectedDataPoints } = JSON.parse(String(detail));
  justRejected = Number(rejectedSpans ?? rejectedDataPoints ?? 0);
}

// The rest of that log can quote a header's value, so none of it is printed.
const ignore = (): void => {};
diag.setLogger(
  { warn: hearPartialSuccess, error: ignore, info: ignore, debug: ignore, verbose: ignore },
  DiagLogLevel.WARN,
);

/** Has `exporter` count what it fails to deliver, and what the collector rejects of a batch that it takes. */
export function countLosses<Batch>(
  exporter: Exporter<Batch>,
  sink: 'spans' | 'metrics',
  countOf: (batch: Batch) => number,
  losses: Losses,
): void {
  const send = exporter.export.bind(exporter);
  exporter.export = (batch, done) =>
    send(batch, (result) => {
      const count = countOf(batch);
      if (result.code === core.ExportResultCode.FAILED)
        losses.dropped(sink, count, `the export failed: ${causeOf(result.error)}`);
      else if (justRejected > 0)
        losses.dropped(sink, Math.min(justRejected, count), 'the collector rejected part of a batch');
      justRejected = 0;
      done(result);
    });
}

/** An HTTP or gRPC status, or an error code. */
function causeOf(error: Error | undefined): string {
  return (error !== undefined && 'code' in error ? codeOf(error.code) : null) ?? errorCode(error);
}
