// Hands the command's connections to the proxy that `serve` also uses, after taking off their TLS.
import type { IncomingMessage, Server } from 'node:http';
import type { Socket } from 'node:net';
import { createServer, type Server as TlsServer } from 'node:tls';
import { bareHost } from '../core/hosts.ts';
import { errorCode } from '../core/text.ts';
import type { Authority } from './authority.ts';
import { addressOf } from './hosts.ts';
import type { Destination } from './upstreams.ts';
import type { WayOut } from './way-out.ts';

const TLS_HANDSHAKE = 0x16;
const TLS_HEADER_BYTES = 5;
/** The ALPN extension of a client that offers HTTP/2, or gRPC's name for it, first. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are the extension's type and lengths.
const OFFERS_HTTP2 = /\x00\x10\x00.\x00.(?:\x08grpc-exp)?\x02h2/s;
const OFFERS_HTTP1 = '\x08http/1.1';
const HTTP1_REQUEST = /^(?!PRI )[A-Z]+ \//;
/** An alert from the client. OpenSSL sends its own before it encrypts, which TLS 1.3 reports as a bad record. */
const CLIENT_ALERT = /_ALERT_|BAD_RECORD_MAC/;

export interface ReaderOptions {
  server: Server;
  authority: Authority;
  wayOut: WayOut;
  /** Gets the destination of each connection or request that is handed over. */
  destinations: WeakMap<Socket | IncomingMessage, Destination>;
  notice(message: string): void;
}

export class Reader {
  readonly #options: ReaderOptions;
  /** By address. Null for one that is tunnelled from now on. */
  readonly #decrypters = new Map<string, Promise<TlsServer | null>>();
  /** The origins that a client has been shown our certificate for, and whether any client then sent a request. */
  readonly #used = new Map<string, boolean>();

  constructor(options: ReaderOptions) {
    this.#options = options;
    const onRequest = ({ socket }: IncomingMessage): void => {
      const origin = options.destinations.get(socket)?.origin;
      if (origin !== undefined) this.#used.set(origin, true);
    };
    options.server.on('request', onRequest).on('upgrade', onRequest);
  }

  /**
   * Takes a tunnel to `target`, whose scheme shows only in its first bytes. If it cannot be read, they are put back, and
   * the target is returned with that scheme.
   */
  async takeTunnel(socket: Socket, target: URL): Promise<URL | null> {
    const opening = await peek(socket);
    const address = addressOf(target);
    if (opening[0] !== TLS_HANDSHAKE) {
      const plain = new URL(`http://${address}`);
      if (!HTTP1_REQUEST.test(opening.toString('latin1', 0, 32))) return plain;
      this.#handOver(socket, { origin: plain.origin });
      return null;
    }
    const hello = opening.toString('latin1');
    if (OFFERS_HTTP2.test(hello) && !hello.includes(OFFERS_HTTP1)) {
      this.#options.notice(
        `calls to ${target.host} went unmeasured, because the client speaks only HTTP/2. Have it use HTTP/1.1: NodeHttpHandler in AWS's SDK for JavaScript, or REST in place of gRPC.`,
      );
      return target;
    }
    if (!this.#decrypters.has(address)) this.#decrypters.set(address, this.#decrypterOf(target));
    const decrypter = await this.#decrypters.get(address);
    if (!decrypter) return target;
    if (!this.#used.has(target.origin)) this.#used.set(target.origin, false);
    decrypter.emit('connection', socket);
    return null;
  }

  /** Makes the listener for the port of a base URL. OpenAI's Realtime client speaks TLS to it, whatever the URL says. */
  async portListener(host: string, destination: Destination): Promise<(socket: Socket) => void> {
    const decrypter = await this.#newDecrypter(host, destination);
    return async (socket) => {
      const opening = await peek(socket.on('error', () => {}));
      if (opening[0] === TLS_HANDSHAKE) decrypter.emit('connection', socket);
      else this.#handOver(socket, destination);
    };
  }

  /** Clients built on GnuTLS refuse a certificate with no alert, so only the end of a run can tell. */
  noteSilentHosts(): void {
    for (const [origin, used] of this.#used) {
      const url = new URL(origin);
      if (!used)
        this.#options.notice(
          `a client connected to ${url.host} but sent nothing, and may have refused this run's certificate. ${adviceFor(url)}`,
        );
    }
  }

  async #decrypterOf(target: URL): Promise<TlsServer | null> {
    const { wayOut, notice } = this.#options;
    const [fault, decrypter] = await Promise.all([
      wayOut.certificateFault(target),
      this.#newDecrypter(bareHost(target.hostname), { origin: target.origin }),
    ]);
    // The client may have a root in its code, or check nothing. In a tunnel that stays its own decision.
    if (fault !== null) {
      notice(
        `calls to ${target.host} went unmeasured, because tailspan does not trust its certificate (${fault}). Name its root in NODE_EXTRA_CA_CERTS.`,
      );
      return null;
    }
    return decrypter.on('tlsClientError', (error) => {
      if (!CLIENT_ALERT.test(errorCode(error))) return;
      this.#decrypters.set(addressOf(target), Promise.resolve(null));
      this.#used.delete(target.origin);
      notice(
        `a client refused this run's certificate for ${target.host}, so that call failed and later ones went unmeasured. ${adviceFor(target)}`,
      );
    });
  }

  async #newDecrypter(host: string, destination: Destination): Promise<TlsServer> {
    const pem = await this.#options.authority.issue(host);
    return createServer({ ...pem, ALPNProtocols: ['http/1.1', 'http/1.0'] }, (secure) =>
      this.#handOver(secure, destination),
    );
  }

  #handOver(socket: Socket, destination: Destination): void {
    if (socket.destroyed) return;
    this.#options.destinations.set(socket, destination);
    this.#options.server.emit('connection', socket);
    socket.resume();
  }
}

function adviceFor({ hostname }: URL): string {
  return `Have it trust the file in SSL_CERT_FILE, or leave the host alone with --host '!${hostname}'.`;
}

/** The first bytes, with all of a TLS record, which are left to be read again. It never settles if none come. */
function peek(socket: Socket): Promise<Buffer> {
  return new Promise((resolve) => {
    let seen = Buffer.alloc(0);
    const onEnd = (): void => void socket.destroy();
    const onData = (chunk: Buffer): void => {
      seen = Buffer.concat([seen, chunk]);
      const recordBytes = TLS_HEADER_BYTES + (seen.length < TLS_HEADER_BYTES ? 0 : seen.readUInt16BE(3));
      if (seen[0] === TLS_HANDSHAKE && seen.length < recordBytes) return;
      socket.off('data', onData).off('end', onEnd).pause().unshift(seen);
      resolve(seen);
    };
    socket.on('data', onData).on('end', onEnd).resume();
  });
}
