// The proxy port's server, plain or with TLS, and what it tells the operator of clients that expect the other.
import { createServer, type RequestListener, type Server, type ServerOptions } from 'node:http';
import { Server as HttpsServer } from 'node:https';
import type { Socket } from 'node:net';
import { errorCode } from '../core/text.ts';
import { readBeforeTimingOut } from '../internals/client-deadlines.ts';
import type { Certificate } from './certificate.ts';

const TLS_HANDSHAKE = '\x16\x03';
const HTTP2_PREFACE = 'PRI * HTTP/2';

export const PROTOCOL_HINTS = {
  tlsToPlain:
    "a client spoke TLS to the proxy port, which is plain HTTP. Give it an http:// base URL, or set tls.cert and tls.key in the config. OpenAI's Realtime client always speaks TLS, so it needs them.",
  http2:
    'a client spoke only HTTP/2 to the proxy port, which speaks HTTP/1.1. Turn HTTP/2 or gRPC off in that client.',
  plainToTls: 'a client spoke plain HTTP to the proxy port, which has tls. Give it an https:// base URL.',
  distrust:
    'a client does not trust the certificate in tls.cert. Give it the certificate or its CA, with NODE_EXTRA_CA_CERTS for Node or SSL_CERT_FILE for Python.',
};

const HINTS_BY_TLS_ERROR: Record<string, string> = {
  ERR_SSL_HTTP_REQUEST: PROTOCOL_HINTS.plainToTls,
  // OpenSSL knows only a few methods as HTTP, and takes the rest for a bad version.
  ERR_SSL_WRONG_VERSION_NUMBER: PROTOCOL_HINTS.plainToTls,
  ERR_SSL_NO_APPLICATION_PROTOCOL: PROTOCOL_HINTS.http2,
  ERR_SSL_TLSV1_ALERT_UNKNOWN_CA: PROTOCOL_HINTS.distrust,
};

export function createPort(
  options: ServerOptions,
  certificate: Certificate | null,
  onRequest: RequestListener,
): Server {
  if (certificate === null) return readBeforeTimingOut(createServer(options, onRequest));
  const secure = { ...options, ...certificate.pem, handshakeTimeout: options.headersTimeout };
  // A plain server lets a client finish sending and go on reading, and so must this one. But a client that finishes
  // before the handshake, as a TCP health check does, has left.
  return readBeforeTimingOut(new HttpsServer(secure, onRequest)).on('secureConnection', (socket: Socket) => {
    socket.allowHalfOpen = true;
  });
}

/** New connections get `certificate`, and open ones go on. */
export function replaceCertificate(server: Server, certificate: Certificate): void {
  if (server instanceof HttpsServer) server.setSecureContext(certificate.pem);
}

/** Such a client fails before there is a request to record, so each kind is said once, with its fix. */
export function hintAtWrongProtocols(server: Server, notice: (message: string) => void): void {
  const said = new Set<string>();
  const say = (hint: string | undefined): void => {
    if (hint === undefined || said.has(hint)) return;
    said.add(hint);
    notice(hint);
  };
  const onSocketError = (error: Error & { rawPacket?: Buffer }): void => {
    const start = error.rawPacket?.toString('latin1', 0, HTTP2_PREFACE.length);
    if (start === HTTP2_PREFACE) say(PROTOCOL_HINTS.http2);
    else if (start?.startsWith(TLS_HANDSHAKE) && !(server instanceof HttpsServer))
      say(PROTOCOL_HINTS.tlsToPlain);
  };
  server.on(server instanceof HttpsServer ? 'secureConnection' : 'connection', (socket: Socket) =>
    socket.on('error', onSocketError),
  );
  server.on('tlsClientError', (error: Error) => say(HINTS_BY_TLS_ERROR[errorCode(error)]));
}
