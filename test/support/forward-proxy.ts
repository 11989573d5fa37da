import { request as httpRequest } from 'node:http';
import { connect } from 'node:net';
import { listenOnLoopback } from './proxy.ts';

/**
 * Makes `server` a forward proxy that wants a password, and reaches one loopback `port` whatever it is asked for.
 * It lists the targets of its `tunnels`, and of the requests that it has `relayed`.
 */
export async function startForwardProxy(server, scheme, port) {
  const tunnels = [];
  const relayed = [];
  const knows = (request) => request.headers['proxy-authorization'] === `Basic ${btoa('me:pw')}`;
  server.on('connect', (request, socket) => {
    if (!knows(request)) return socket.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n');
    tunnels.push(request.url);
    const onward = connect(port, '127.0.0.1', () => socket.write('HTTP/1.1 200 OK\r\n\r\n'));
    socket
      .on('error', () => {})
      .pipe(onward.on('error', () => {}))
      .pipe(socket);
  });
  server.on('request', (request, response) => {
    if (!knows(request)) return response.writeHead(407).end();
    relayed.push(request.url);
    const { method, headers } = request;
    const { pathname, search } = new URL(request.url);
    const onward = httpRequest(
      { host: '127.0.0.1', port, method, headers, path: pathname + search },
      (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers)),
    );
    request.pipe(onward.on('error', () => response.destroy()));
  });
  const { url, sockets } = await listenOnLoopback(server, scheme);
  return { tunnels, relayed, sockets, url, withPassword: url.replace('//', '//me:pw@') };
}
