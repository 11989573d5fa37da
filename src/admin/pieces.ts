// Large replies leave in pieces, with a turn of the event loop between them, so that tokens keep flowing.
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Context } from 'hono';

const ITEMS_PER_TURN = 50;

/** A reply that asks for each piece only when the client has room for it. */
export function replyInPieces(context: Context, contentType: string, body: AsyncIterable<string>): Response {
  const pieces = body[Symbol.asyncIterator]();
  const stream = new ReadableStream<Uint8Array>(
    {
      async pull(controller) {
        const piece = await pieces.next();
        if (piece.done) controller.close();
        else controller.enqueue(Buffer.from(piece.value));
      },
      cancel: async () => void (await pieces.return?.()),
    },
    { highWaterMark: 0 },
  );
  return context.body(stream, 200, { 'content-type': contentType });
}

export async function* jsonArray(items: Iterable<object>): AsyncGenerator<string> {
  let piece = '[';
  let count = 0;
  for (const item of items) {
    piece += (count === 0 ? '' : ',') + JSON.stringify(item);
    if (++count % ITEMS_PER_TURN !== 0) continue;
    yield piece;
    piece = '';
    await nextTurn();
  }
  yield `${piece}]`;
}
