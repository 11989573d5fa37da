// Answers a scrape in the format and the encoding that it asks for.
import { pipeline, Readable } from 'node:stream';
import { constants, createGzip } from 'node:zlib';
import { ownSlice } from '../../core/event-loop.ts';
import type { MetricFamily } from './families.ts';
import { protobufPieces } from './protobuf-format.ts';
import { textPieces } from './text-format.ts';

const PLAIN_TEXT = 'text/plain; version=0.0.4; charset=utf-8';
const OPEN_METRICS = 'application/openmetrics-text; version=1.0.0; charset=utf-8';
const PROTOBUF =
  'application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; encoding=delimited';

/** The request's `Accept` and `Accept-Encoding` headers. */
export interface ScrapeWishes {
  accept: string | undefined;
  acceptEncoding: string | undefined;
}

export interface Scrape {
  contentType: string;
  contentEncoding: 'gzip' | null;
  body: AsyncIterable<string | Uint8Array>;
}

export function scrapeOf(
  families: AsyncIterable<MetricFamily>,
  { accept, acceptEncoding }: ScrapeWishes,
  native: boolean,
  nowEpochMs: number,
): Scrape {
  const contentType = formatFor(accept, native);
  const pieces = oneEachSlice(
    contentType === PROTOBUF
      ? protobufPieces(families, nowEpochMs)
      : textPieces(families, contentType === OPEN_METRICS),
  );
  if (weightOf(acceptEncoding, /^gzip\b/) === 0) return { contentType, contentEncoding: null, body: pieces };
  // zlib works on another thread. An error, or a reader that leaves, ends both streams and so needs no handling here.
  const gzip = createGzip({ level: constants.Z_BEST_SPEED });
  const body = pipeline(Readable.from(pieces, { highWaterMark: 1 }), gzip, () => {});
  return { contentType, contentEncoding: 'gzip', body };
}

/** Exemplars would fail a whole scrape in plain text, so OpenMetrics is used whenever it is accepted at all. */
function formatFor(accept: string | undefined, native: boolean): string {
  const openMetrics = weightOf(accept, /^application\/openmetrics-text/);
  const protobuf = weightOf(accept, /^application\/vnd\.google\.protobuf(?!.*encoding=(?!delimited))/);
  if (native && protobuf > 0 && protobuf >= Math.max(openMetrics, weightOf(accept, /^text\/plain/)))
    return PROTOBUF;
  return openMetrics > 0 ? OPEN_METRICS : PLAIN_TEXT;
}

/** The highest `q` among a header's entries that match, or 0 if none does. */
function weightOf(header: string | undefined, pattern: RegExp): number {
  const entries = (header ?? '')
    .toLowerCase()
    .split(',')
    .filter((entry) => pattern.test(entry.trim()));
  return Math.max(0, ...entries.map((entry) => Number(/;\s*q=(\d(?:\.\d*)?)/.exec(entry)?.[1] ?? 1)));
}

async function* oneEachSlice(
  pieces: AsyncIterable<string | Uint8Array>,
): AsyncGenerator<string | Uint8Array> {
  await ownSlice();
  for await (const piece of pieces) {
    if (piece.length > 0) yield piece;
    await ownSlice();
  }
}
