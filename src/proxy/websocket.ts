import { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';

/**
 * Node takes the socket from any request whose `upgrade` is true. Java's HTTP client offers h2c on ordinary POSTs,
 * so this narrows it to WebSockets: other offers are ignored, as HTTP allows, and the request is served.
 */
export class ProxiedRequest extends IncomingMessage {
  declare offersUpgrade: boolean;

  get upgrade(): boolean {
    return (
      this.offersUpgrade &&
      (this.method === 'CONNECT' ||
        (this.method === 'GET' && this.headers.upgrade?.toLowerCase() === 'websocket'))
    );
  }

  set upgrade(offered: boolean) {
    this.offersUpgrade = offered;
  }
}

/** A response on a socket that Node has handed over, so that a refused handshake is relayed like any reply. */
export function responseOn(request: IncomingMessage, early: Buffer): ServerResponse {
  const { socket } = request;
  const response = new ServerResponse(request);
  if (early.length > 0) socket.unshift(early);
  response.shouldKeepAlive = false;
  response.assignSocket(socket);
  response.on('finish', () => socket.destroySoon());
  socket
    .on('error', () => socket.destroy())
    .on('end', () => socket.destroySoon())
    .on('drain', () => response.emit('drain'));
  return response;
}

/** Completes the handshake and carries bytes both ways until either side closes. */
export function joinSockets(client: Socket, upstream: Duplex, headers: readonly string[]): void {
  let head = 'HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n';
  for (let index = 0; index < headers.length; index += 2)
    head += `${headers[index]}: ${headers[index + 1]}\r\n`;
  client.write(`${head}\r\n`, 'latin1');
  upstream.on('error', () => client.destroy()).on('close', () => client.destroySoon());
  client.on('close', () => upstream.destroy());
  client.pipe(upstream).pipe(client);
}
