// Large replies leave in pieces, with other work let in between them, so that tokens keep flowing.

import type { Context } from 'hono';
import { ownSlice } from '../core/event-loop.ts';

const BATCH_SIZE = 50;

/** A reply that asks for each piece only when the client has room for it. */
export function replyInPieces(
  context: Context,
  contentType: string,
  body: AsyncIterable<string | Uint8Array>,
): Response {
  return context.body(ReadableStream.from(asBytes(body)), 200, { 'content-type': contentType });
}

async function* asBytes(pieces: AsyncIterable<string | Uint8Array>): AsyncGenerator<Uint8Array> {
  for await (const piece of pieces) yield Buffer.from(piece);
}

/** Hands out `items` a few at a time, and lets other work run before each batch. */
export async function* inBatches<Item>(items: readonly Item[]): AsyncGenerator<Item[]> {
  for (let start = 0; start < items.length; start += BATCH_SIZE) {
    await ownSlice();
    yield items.slice(start, start + BATCH_SIZE);
  }
}

/** `describe` is called just before an item is sent, and leaves the item out by returning null. */
export async function* jsonArray<Item extends object>(
  items: readonly Item[],
  describe: (item: Item) => object | null = (item) => item,
): AsyncGenerator<string> {
  let separator = '[';
  for await (const few of inBatches(items)) {
    const described = few.map(describe).filter((value) => value !== null);
    if (described.length === 0) continue;
    yield separator + JSON.stringify(described).slice(1, -1);
    separator = ',';
  }
  yield separator === '[' ? '[]' : ']';
}

/** The values of JSON Lines that we wrote ourselves. */
export async function parseInBatches<Value>(jsonl: string): Promise<Value[]> {
  const values: Value[] = [];
  for await (const few of inBatches(jsonl.split('\n').filter(Boolean))) {
    values.push(...few.map((text) => JSON.parse(text)));
  }
  return values;
}
