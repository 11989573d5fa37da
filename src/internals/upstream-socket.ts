// What undici does not offer, or would fail where curl completes the request.
import { Socket } from 'node:net';
import type { buildConnector, Dispatcher } from 'undici';

type Done = (error?: Error | null) => void;

/**
 * A server that refuses an upload may reply and close without reading it. Our next write then fails, which would
 * destroy the socket with that reply unread. Reporting the failure a round of the event loop later lets it be read.
 */
export function readBeforeFailing(socket: Socket): void {
  const later =
    (done: Done): Done =>
    (error) =>
      error ? void setImmediate(() => setImmediate(done, error)) : done();
  const { _write: write, _writev: writev } = socket;
  socket._write = (chunk, encoding, done) => write.call(socket, chunk, encoding, later(done));
  socket._writev = (chunks, done) => writev?.call(socket, chunks, later(done));
}

const CONTINUE = Buffer.from('HTTP/1.1 100');
const DIGIT_TWO = 0x32;

/** undici refuses a `100 Continue` that it did not ask for, as IIS sends. It skips a 102, so that is what it sees. */
export function tolerateContinue(socket: Socket): void {
  socket.prependOnceListener('readable', () => {
    const start: Buffer | null = socket.read();
    if (start === null) return;
    if (CONTINUE.every((byte, index) => start[index] === byte)) start[CONTINUE.length - 1] = DIGIT_TWO;
    socket.unshift(start);
  });
}

/** Starts a connect and returns a function that gives it up. The connector returns its socket, though its type does not say so. */
export function startConnect(
  connector: buildConnector.connector,
  ...args: Parameters<buildConnector.connector>
): () => void {
  const pending: unknown = connector(...args);
  return () => pending instanceof Socket && pending.destroy();
}

/** A reply's headers in their own order and case. Latin-1 gives each byte back unchanged when it is written. */
export function rawHeadersOf({ rawHeaders }: Dispatcher.DispatchController): string[] {
  return Array.isArray(rawHeaders) ? rawHeaders.map((part: Buffer | string) => part.toString('latin1')) : [];
}
