import { core } from '@opentelemetry/sdk-node';
import { codeOf, errorCode } from '../../core/text.ts';
import type { OtlpTarget } from './target.ts';

/** What the SDK's exporters of every signal have in common. They read the OTEL_* variables, and retry. */
export interface OtlpExporter<Batch> {
  export(batch: Batch, done: (result: core.ExportResult) => void): void;
}

const UNSUPPORTED_MEDIA_TYPE = '415';

/** Sends batches to a collector. One that answers JSON with 415 gets that batch, and all later ones, as protobuf. */
export class OtlpSender<Batch> {
  readonly #exporterFor: (protobuf: boolean) => OtlpExporter<Batch>;
  #exporter: OtlpExporter<Batch>;
  #protobuf: boolean;

  constructor({ protocol }: OtlpTarget, exporterFor: (protobuf: boolean) => OtlpExporter<Batch>) {
    const protobuf = protocol !== 'http/json';
    this.#exporterFor = exporterFor;
    this.#exporter = exporterFor(protobuf);
    this.#protobuf = protobuf;
  }

  /** Gives null once the batch has been taken, or else the cause of its loss, fit for `Losses`. Never rejects. */
  async send(batch: Batch): Promise<string | null> {
    const sentAsJson = !this.#protobuf;
    const failure = await this.#export(batch);
    if (failure !== UNSUPPORTED_MEDIA_TYPE || !sentAsJson) return failure && `the export failed: ${failure}`;
    if (!this.#protobuf) this.#exporter = this.#exporterFor(true);
    this.#protobuf = true;
    return this.send(batch);
  }

  /** Gives the HTTP status or error code of a failure. */
  async #export(batch: Batch): Promise<string | null> {
    const { code, error } = await new Promise<core.ExportResult>((resolve) =>
      this.#exporter.export(batch, resolve),
    ).catch((error: Error) => ({ code: core.ExportResultCode.FAILED, error }));
    if (code === core.ExportResultCode.SUCCESS) return null;
    return (error !== undefined && 'code' in error ? codeOf(error.code) : null) ?? errorCode(error);
  }
}
