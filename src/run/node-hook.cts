// Loaded into each Node process of the command, since Node's clients ignore HTTPS_PROXY. It leads their connections to LLM
// hosts through the forward proxy. It works below agents and dispatchers, so a program's own stay as they are.
// This is CommonJS with no dependencies, because the command's Node may be older than ours.
const channels: typeof import('node:diagnostics_channel') = require('node:diagnostics_channel');
const fs: typeof import('node:fs') = require('node:fs');
const http: typeof import('node:http') = require('node:http');
const net: typeof import('node:net') = require('node:net');
const tls: typeof import('node:tls') = require('node:tls');

type HookedSocket = import('node:net').Socket;
type HookedOptions = import('node:tls').ConnectionOptions & Partial<import('node:net').TcpNetConnectOpts>;

/** With one of these, a program chooses its own way or its own peer, and we could not do the same in its place. */
const OWN_CHOICES = ['socket', 'lookup', 'localAddress', 'ca', 'secureContext', 'cert', 'pfx'] as const;
const HTTP_OPTIONS = ['_agentKey', 'headers'];

function install({ port, credentials, hosts, bundle }: import('./environment.ts').HookSettings): void {
  const listed = new RegExp(hosts, 'i');
  const connectPlain = net.connect;
  const connectSecure = tls.connect;
  let undiciIsConnecting = false;

  /** A database on a listed host is none of our business. Node's agents and `ws` pass a request's options along. */
  function isForHttp(options: HookedOptions): boolean {
    const forUndici = undiciIsConnecting;
    undiciIsConnecting = false;
    return forUndici || Number(options.port) === 443 || HTTP_OPTIONS.some((key) => key in options);
  }

  /** A socket that leads through the proxy, or null for a connection that is left alone. */
  function divert(options: HookedOptions): HookedSocket | null {
    const { host = 'localhost', servername, checkServerIdentity = tls.checkServerIdentity } = options;
    const address = `${net.isIPv6(host) ? `[${host}]` : host}:${options.port}`;
    if (!listed.test(address) || Number(options.port) === port || options.path) return null;
    if (OWN_CHOICES.some((key) => options[key]) || checkServerIdentity !== tls.checkServerIdentity)
      return null;
    // The bundle goes when the run ends, and a process that outlives it connects directly again.
    if ((servername && servername !== host) || !fs.existsSync(bundle)) return null;
    const socket = connectPlain({ host: '127.0.0.1', port, noDelay: true, signal: options.signal });
    socket.write(
      `CONNECT ${address} HTTP/1.1\r\nproxy-authorization: ${credentials}\r\nx-tailspan-no-answer: 1\r\n\r\n`,
    );
    return socket;
  }

  function timed(socket: HookedSocket, { timeout }: HookedOptions): HookedSocket {
    return timeout ? socket.setTimeout(timeout) : socket;
  }

  function plain(...args: unknown[]): HookedSocket {
    const [options, onConnect] = partsOf(args);
    // A bare connection to 443 is about to be wrapped in TLS, with roots that we cannot see.
    const socket = isForHttp(options) && Number(options.port) !== 443 ? divert(options) : null;
    if (socket === null) return Reflect.apply(connectPlain, net, args);
    return timed(onConnect ? socket.once('connect', onConnect) : socket, options);
  }

  function secure(...args: unknown[]): HookedSocket {
    const [options, onConnect] = partsOf(args);
    const offersHttp2 = Array.isArray(options.ALPNProtocols) && options.ALPNProtocols[0] === 'h2';
    const socket = isForHttp(options) || offersHttp2 ? divert(options) : null;
    if (socket !== null) return timed(connectSecure({ ...options, socket }, onConnect), options);
    // A program with roots of its own that tunnels through us by itself. Node sends no alert, so every call would fail.
    if (
      options.ca &&
      options.socket instanceof net.Socket &&
      options.socket.remotePort === port &&
      fs.existsSync(bundle)
    )
      return connectSecure({ ...options, ca: [options.ca, fs.readFileSync(bundle)].flat() }, onConnect);
    return Reflect.apply(connectSecure, tls, args);
  }

  Object.assign(net, { connect: plain, createConnection: plain });
  Object.assign(tls, { connect: secure });
  // Every copy of undici, the one behind `fetch` too, says this just before it connects.
  channels.subscribe('undici:client:beforeConnect', () => {
    undiciIsConnecting = true;
    queueMicrotask(() => {
      undiciIsConnecting = false;
    });
  });
  // Before Node 22.21, the agent keeps the function that it found at startup.
  if (Reflect.get(http.Agent.prototype, 'createConnection') === connectPlain)
    Object.assign(http.Agent.prototype, { createConnection: plain });
}

/** The options and the listener in any form of `connect`: `(options)` or `(port, host, options)`. */
function partsOf(args: unknown[]): [HookedOptions, (() => void) | undefined] {
  const [port, host] = args;
  const positional =
    typeof port === 'object' ? {} : { port, host: typeof host === 'string' ? host : undefined };
  const listener = args.find((arg): arg is () => void => typeof arg === 'function');
  return [
    Object.assign(
      positional,
      args.find((arg) => typeof arg === 'object'),
    ) as HookedOptions,
    listener,
  ];
}

if (process.env.TAILSPAN_RUN) install(JSON.parse(process.env.TAILSPAN_RUN));
