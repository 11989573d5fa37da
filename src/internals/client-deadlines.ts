// Node runs its timers before it reads sockets. After a pause of the whole process, it would time out clients whose
// requests are waiting to be read.
import type { Server, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { errorCode } from '../core/text.ts';
import { transportOf } from './client-socket.ts';

const TIMEOUTS = ['ERR_HTTP_REQUEST_TIMEOUT', 'ERR_TLS_HANDSHAKE_TIMEOUT'];
/** Node's own answers, which it leaves to whoever listens for `clientError`. */
const STATUS_LINES: Record<string, string> = {
  ERR_HTTP_REQUEST_TIMEOUT: '408 Request Timeout',
  HPE_CHUNK_EXTENSIONS_OVERFLOW: '413 Payload Too Large',
  HPE_HEADER_OVERFLOW: '431 Request Header Fields Too Large',
};

/** Makes the server's limits on a TLS handshake, on headers and on an idle connection spare a client that has just spoken. */
export function readBeforeTimingOut(server: Server): Server {
  server.on('timeout', (socket: Socket) => ifSilent(socket, () => socket.destroy()));
  return server.on('clientError', (error: Error, socket: Socket) => {
    if (TIMEOUTS.includes(errorCode(error))) ifSilent(socket, () => turnAway(socket, error));
    else turnAway(socket, error);
  });
}

function ifSilent(socket: Socket, action: () => void): void {
  const transport = transportOf(socket);
  const { bytesRead } = transport;
  // Every socket is looked at between these two rounds.
  setImmediate(() => setImmediate(() => transport.bytesRead === bytesRead && action()));
}

function turnAway(socket: Socket & { _httpMessage?: ServerResponse | null }, error: Error): void {
  const statusLine = STATUS_LINES[errorCode(error)] ?? '400 Bad Request';
  if (socket.writable && !socket._httpMessage?.headersSent)
    socket.write(`HTTP/1.1 ${statusLine}\r\nConnection: close\r\n\r\n`);
  socket.destroy(error);
}
