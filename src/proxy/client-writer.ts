import { type ServerResponse, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import type { Clock } from '../core/clock.ts';
import { breakOff, framed, limitLinger, NOTHING, whenFull } from '../internals/client-socket.ts';
import type { ErrorReply } from '../protocols/dialects/error-reply.ts';
import { UsageChunkFilter } from '../protocols/usage-request.ts';
import { without } from './headers.ts';
import type { ReplyEnd, ReplyHead } from './upstream/attempt.ts';

const STREAM_TYPE = /event-?stream|ndjson|stream\+json/i;
const MAX_COPIED_BYTES = 4000;

export interface ClientListener {
  /** The client's socket has no more room. */
  onClientBlocked(): void;
  onClientResumed(): void;
  /** The reply's last byte is with the client's socket. */
  onDelivered(): void;
}

/** The only code that writes a reply to the client: the upstream's, or an error of our own. */
export class ClientWriter {
  readonly #response: ServerResponse;
  readonly #requestId: string;
  readonly #clock: Clock;
  readonly #listener: ClientListener;
  #filter: UsageChunkFilter | null = null;
  /** Set once the headers are out and the body is chunked: a chunk may then go straight to it. */
  #directSocket: Socket | null = null;
  #hasLength = false;
  #blocked = false;

  constructor(response: ServerResponse, requestId: string, clock: Clock, listener: ClientListener) {
    this.#response = response;
    this.#requestId = requestId;
    this.#clock = clock;
    this.#listener = listener;
  }

  writeError(status: number, { headers, body }: ErrorReply, extraHeaders: Record<string, string>): void {
    const own = { 'content-length': Buffer.byteLength(body), 'x-tailspan-id': this.#requestId };
    this.#response.writeHead(status, STATUS_CODES[status], { ...headers, ...extraHeaders, ...own }).end(body);
  }

  /** The head goes out with the next `write`. `isTimed` says whether the reply is a stream, whatever its content type. */
  writeHead(
    { status, statusText, headers, header, length }: ReplyHead,
    hideUsage: boolean,
    isTimed: boolean,
  ): void {
    const contentType = header('content-type') ?? '';
    const isStream = STREAM_TYPE.test(contentType);
    if (hideUsage && isStream && status < 300 && !header('content-encoding'))
      this.#filter = new UsageChunkFilter();
    const sent = this.#filter === null ? headers : without(headers, 'content-length');
    sent.push('x-tailspan-id', this.#requestId);
    if ((isStream || isTimed) && !header('x-accel-buffering')) sent.push('x-accel-buffering', 'no');
    this.#hasLength = length !== null;
    this.#response.sendDate = false;
    this.#response.writeHead(status, /^[\t -~]*$/.test(statusText) ? statusText : '', sent);
  }

  /** Writes with one system call. A reply that has failed is left for `endWith` to close. */
  write(chunks: readonly Buffer[], end: ReplyEnd | null): void {
    const response = this.#response;
    const complete = end?.failure === null;
    const [chunk] = chunks;
    const oneSmallChunk = chunks.length === 1 && chunk !== undefined && chunk.length <= MAX_COPIED_BYTES;
    const socket = oneSmallChunk && !complete ? this.#directSocket : null;
    const hasRoom = socket && chunk ? socket.write(framed(chunk)) : this.#writeThroughResponse(chunks, end);

    if (!hasRoom || complete) this.#blockIfFull(socket ?? response, complete);
  }

  /** Ends the reply with `errorEvent`, or breaks it off where none can be added. */
  endWith(errorEvent: Buffer | null): void {
    const response = this.#response;
    if (errorEvent === null || this.#hasLength || response.writableEnded)
      breakOff(response, this.#hasLength, this.#clock);
    else limitLinger(response.end(errorEvent), this.#clock);
  }

  #writeThroughResponse(chunks: readonly Buffer[], end: ReplyEnd | null): boolean {
    const response = this.#response;
    const { socket } = response;
    const filter = this.#filter;
    let hasRoom = true;
    socket?.cork();
    for (const chunk of chunks) hasRoom = response.write(filter === null ? chunk : filter.push(chunk));
    if (filter !== null && end !== null) response.write(filter.end());
    if (end?.trailers && Object.keys(end.trailers).length > 0) response.addTrailers(end.trailers);
    if (end?.failure === null) response.end(this.#onEnded);
    // Unlike flushHeaders, an empty write sends the headers as the bytes that they came as.
    else if (chunks.length === 0) response.write(NOTHING);
    socket?.uncork();
    if (filter === null && response.chunkedEncoding) this.#directSocket = socket;
    return hasRoom;
  }

  /** A large write reports a full buffer even when the kernel then takes all of it. */
  #blockIfFull(written: Socket | ServerResponse, complete: boolean): void {
    const response = this.#response;
    const waiting = (): boolean =>
      !this.#blocked && response.writableLength > 0 && (complete || written.writableNeedDrain);
    whenFull(response.socket, waiting, () => {
      this.#blocked = true;
      this.#listener.onClientBlocked();
      if (!complete) written.once('drain', () => this.#unblock());
    });
  }

  #unblock(): void {
    this.#blocked = false;
    this.#listener.onClientResumed();
  }

  readonly #onEnded = (): void => {
    // Node also reports a write that failed as finished.
    const { socket } = this.#response.req;
    if (socket.errored || (socket.destroyed && this.#blocked)) return;
    if (this.#blocked) this.#unblock();
    this.#listener.onDelivered();
  };
}
