// What ServerResponse does not offer, done on the client's socket itself.
import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import { Server as NetServer, type Socket } from 'node:net';
import type { Writable } from 'node:stream';
import type { Clock } from '../core/clock.ts';

/** How long a client may keep the socket of a reply that we have ended. */
const LINGER_MS = 30_000;
/** What may wait for TLS to write it before the socket counts as full, whatever the kernel would take. */
const MAX_UNENCRYPTED_BYTES = 256 * 1024;
const CR = 0x0d;
const LF = 0x0a;
export const NOTHING = Buffer.alloc(0);

/** One HTTP chunk as a single buffer. `response.write` makes four writes of it, which doubles the cost in Node. */
export function framed(chunk: Buffer): Buffer {
  const size = `${chunk.length.toString(16)}\r\n`;
  const frame = Buffer.allocUnsafe(size.length + chunk.length + 2);
  for (let index = 0; index < size.length; index++) frame[index] = size.charCodeAt(index);
  frame.set(chunk, size.length);
  frame[frame.length - 2] = CR;
  frame[frame.length - 1] = LF;
  return frame;
}

/** Destroys `stream` unless it closes by itself in time. */
export function limitLinger(stream: Writable, clock: Clock): void {
  stream.once(
    'close',
    clock.after(LINGER_MS, () => stream.destroy()),
  );
}

/** Delivers what has been written, then closes the connection so that the client sees a broken reply. */
export function breakOff(response: ServerResponse, hasLength: boolean, clock: Clock): void {
  const { socket } = response;
  if (socket === null || socket.destroyed) {
    response.destroy();
    return;
  }
  limitLinger(socket, clock);
  // Where closing is what marks a body's end, as in HTTP/1.0, only a reset tells a cut from an end.
  if (response.chunkedEncoding || hasLength) socket.destroySoon();
  else socket.write(NOTHING, () => socket.destroyed || transportOf(socket).resetAndDestroy());
}

/** The TCP socket under a TLS one, which cannot send a reset itself. A plain socket is its own. */
export function transportOf(
  socket: Socket & { _parent?: Socket | null },
): Socket & { _handle?: { writeQueueSize?: number } } {
  return socket._parent ?? socket;
}

/**
 * Calls `onFull` if bytes are `waiting` because the peer is not taking them. A TLS write ends a round of the event loop
 * late even when the kernel has taken all of it, so there the answer may come some rounds later.
 */
export function whenFull(socket: Socket | null, waiting: () => boolean, onFull: () => void): void {
  if (!waiting()) return;
  const transport = socket && transportOf(socket);
  const kernelKeepsUp = transport !== socket && transport?._handle?.writeQueueSize === 0;
  if (kernelKeepsUp && socket !== null && socket.writableLength < MAX_UNENCRYPTED_BYTES) {
    setImmediate(() => socket.destroyed || whenFull(socket, waiting, onFull));
  } else {
    onFull();
  }
}

/** Calls `done` once what has been written to `response` has left our memory, but for a socket's usual buffer. */
export function whenWritten(response: ServerResponse, done: () => void): void {
  const { socket } = response.req;
  if (socket.destroyed || response.writableLength <= response.writableHighWaterMark) {
    done();
    return;
  }
  const settle = (): void => {
    response.off('drain', settle).off('finish', settle);
    socket.off('close', settle);
    done();
  };
  response.on('drain', settle).on('finish', settle);
  socket.on('close', settle);
}

/**
 * After its last reply Node closes a connection at once. A client that is still uploading would get a broken pipe
 * in place of that reply, so the socket stays open for reading until the upload is over.
 */
export function outlastUpload(request: IncomingMessage, clock: Clock): void {
  const { socket } = request;
  const close = socket.destroySoon.bind(socket);
  socket.destroySoon = (): void => {
    if (request.complete || socket.destroyed) {
      close();
      return;
    }
    socket.end();
    request.once('end', close);
    limitLinger(socket, clock);
  };
}

/** Takes no new connections. The HTTP server's own `close` would also cut a reply that has been ended but not yet read. */
export function stopAccepting(server: Server): void {
  NetServer.prototype.close.call(server);
}
