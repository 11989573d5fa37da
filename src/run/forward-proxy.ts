// The forward proxy that `run` gives its command: it reads what goes to LLM hosts, and passes the rest on.
import { createHash, randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { createServer as createHttpServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { type AddressInfo, createServer, type Server } from 'node:net';
import { printable } from '../core/text.ts';
import { IncomingRequest, responseOn } from '../internals/incoming-request.ts';
import { BACKLOG } from '../proxy/server.ts';
import { MAX_HEADER_BYTES } from '../proxy/upstream/connections.ts';
import { basicCredentials } from '../proxy/upstream/outbound-proxy.ts';
import { addressOf } from './hosts.ts';
import { Reader, type ReaderOptions } from './reader.ts';
import type { BaseUrl } from './upstreams.ts';
import { splice } from './way-out.ts';

const LOOPBACK = '127.0.0.1';
/** Each address that is read has a certificate, an upstream and metrics. Further ones are tunnelled. */
const MAX_READ_ADDRESSES = 100;
const MAX_LISTED_HOSTS = 10;
const WHOLE_URL = /^(https?:\/\/[^/?#]+)(.*)$/i;
/** From Node's hook, which has to return its socket at once, and so cannot read an answer to its CONNECT. */
const NO_ANSWER_HEADER = 'x-tailspan-no-answer';

export class ForwardProxy {
  /** The first hosts that were passed on because they are not listed. */
  readonly #unlisted = new Set<string>();
  readonly #options: ReaderOptions;
  readonly #hosts: RegExp;
  readonly #reader: Reader;
  readonly #url = new URL(`http://tailspan:${randomBytes(16).toString('hex')}@${LOOPBACK}`);
  readonly #read = new Set<string>();
  /** What goes to these is measured when it arrives there. */
  readonly #ownAddresses = new Set<string>();

  constructor(hosts: RegExp, options: ReaderOptions) {
    this.#options = options;
    this.#hosts = hosts;
    this.#reader = new Reader(options);
  }

  /** Returns its URL, which holds the secret. */
  async open(): Promise<URL> {
    const server = createHttpServer(
      // How long an upload takes, or a connection rests, is between the command and its server.
      {
        IncomingMessage: IncomingRequest,
        maxHeaderSize: MAX_HEADER_BYTES,
        requestTimeout: 0,
        keepAliveTimeout: 0,
      },
      (incoming, response) => this.#onRequest(incoming, response),
    );
    server.on('connect', (incoming, _socket, early) => void this.#onConnect(incoming, early));
    server.on('upgrade', (incoming, _socket, early) => this.#onUpgrade(incoming, early));
    this.#url.port = await this.#listen(server);
    return this.#url;
  }

  /** Opens a port that stands for the origin of a base URL, and returns the URL that leads through it. */
  async openPortFor({ url, upstream }: BaseUrl): Promise<string> {
    const listener = await this.#reader.portListener(LOOPBACK, { origin: url.origin, upstream });
    const port = await this.#listen(createServer({ allowHalfOpen: true, noDelay: true }, listener));
    const local = Object.assign(new URL(url), { protocol: 'http:', hostname: LOOPBACK, port });
    return local.pathname === '/' ? local.href.replace(/\/$/, '') : local.href;
  }

  noteSilentHosts(): void {
    this.#reader.noteSilentHosts();
  }

  /** The line that stands in for an empty summary. Where a listed host was called, a notice has said more. */
  whyNothingCame(): string {
    if (this.#read.size > 0) return 'tailspan: no call was measured.\n';
    const names = printable([...this.#unlisted].join(', '));
    const passed = names && ` These hosts were passed on unread: ${names}.`;
    return `tailspan: no request came through the proxy to a host that it reads.${passed} Name your model's host with --host, and see that its client follows HTTPS_PROXY and that NO_PROXY leaves it out.\n`;
  }

  async #listen(server: Server): Promise<string> {
    await once(server.listen({ host: LOOPBACK, port: 0, backlog: BACKLOG }), 'listening');
    // Failing to accept one connection must not end the rest.
    server.on('error', () => {});
    // A server that listens on TCP always has this kind of address.
    const { port } = server.address() as AddressInfo;
    this.#ownAddresses.add(`${LOOPBACK}:${port}`);
    return String(port);
  }

  async #onConnect(incoming: IncomingMessage, early: Buffer): Promise<void> {
    const { socket } = incoming;
    const target = URL.parse(`https://${incoming.url}`);
    if (!this.#isCommand(incoming) || target === null) {
      this.#refuse(incoming, responseOn(incoming, early));
      return;
    }
    socket.on('error', () => {}).unshift(early);
    let answered = NO_ANSWER_HEADER in incoming.headers;
    const answer = (status: string): void => {
      if (!answered) socket.write(`HTTP/1.1 ${status}\r\n\r\n`);
      answered = true;
    };
    try {
      let unread: URL | null = target;
      if (this.#reads(target)) {
        answer('200 OK');
        unread = await this.#reader.takeTunnel(socket, target);
      }
      if (unread === null) return;
      const upstream = await this.#options.wayOut.dial(unread);
      answer('200 OK');
      splice(socket, upstream);
    } catch {
      answer('502 Bad Gateway');
      socket.destroySoon();
    }
  }

  /** Plain HTTP comes as a whole URL, and so does HTTPS from axios. */
  #onRequest(incoming: IncomingMessage, response: ServerResponse): void {
    if (this.#claim(incoming, () => response)) this.#options.server.emit('request', incoming, response);
  }

  #onUpgrade(incoming: IncomingMessage, early: Buffer): void {
    if (this.#claim(incoming, () => responseOn(incoming, early)))
      this.#options.server.emit('upgrade', incoming, incoming.socket, early);
  }

  /** Readies a request to be measured, or else answers it and returns false. */
  #claim(incoming: IncomingMessage, response: () => ServerResponse): boolean {
    const [, origin = '', rest = ''] = WHOLE_URL.exec(incoming.url ?? '') ?? [];
    const target = URL.parse(origin);
    const path = rest.startsWith('/') ? rest : `/${rest}`;
    if (!this.#isCommand(incoming) || target === null) this.#refuse(incoming, response());
    else if (!this.#reads(target)) this.#options.wayOut.relay(target, path, incoming, response());
    else {
      incoming.url = path;
      this.#options.destinations.set(incoming, { origin: target.origin });
      return true;
    }
    return false;
  }

  #refuse(incoming: IncomingMessage, response: ServerResponse): void {
    if (this.#isCommand(incoming)) response.writeHead(400).end();
    else
      response.writeHead(407, { 'proxy-authenticate': 'Basic realm="tailspan"', 'content-length': 0 }).end();
  }

  #isCommand({ headers }: IncomingMessage): boolean {
    const digest = (credentials: string | null | undefined): Buffer =>
      createHash('sha256')
        .update(credentials?.replace(/^basic +/i, '') ?? '')
        .digest();
    return timingSafeEqual(digest(headers['proxy-authorization']), digest(basicCredentials(this.#url)));
  }

  #reads(target: URL): boolean {
    const address = addressOf(target);
    if (this.#ownAddresses.has(address)) return false;
    if (!this.#hosts.test(address)) {
      if (this.#unlisted.size < MAX_LISTED_HOSTS) this.#unlisted.add(target.host);
      return false;
    }
    if (this.#read.size < MAX_READ_ADDRESSES) this.#read.add(address);
    if (this.#read.has(address)) return true;
    this.#options.notice(`hosts after the first ${MAX_READ_ADDRESSES} went unmeasured. Narrow --host.`);
    return false;
  }
}
