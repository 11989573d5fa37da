// The least that a Node proxy can do: node:http in front, undici's dispatcher behind, and no look at the bytes.
import { createServer } from 'node:http';
import { Pool } from 'undici';

const [port, upstream] = process.argv.slice(2);
const pool = new Pool(upstream, { headersTimeout: 0, bodyTimeout: 0 });

const server = createServer({ keepAliveTimeout: 120_000 }, (request, response) => {
  const { host: _host, connection: _connection, ...headers } = request.headers;
  pool.dispatch(
    { method: request.method, path: request.url, headers, body: request },
    {
      onRequestStart(controller) {
        response.on(
          'close',
          () => response.writableFinished || controller.abort(new Error('The client left.')),
        );
      },
      onResponseStart(_controller, status, { connection: _reply, 'transfer-encoding': _coding, ...kept }) {
        response.writeHead(status, kept);
      },
      onResponseData(controller, chunk) {
        if (response.write(chunk)) return;
        controller.pause();
        response.once('drain', () => controller.resume());
      },
      onResponseEnd: () => response.end(),
      onResponseError: () => response.destroy(),
    },
  );
});
server.listen({ port: Number(port), host: '127.0.0.1', backlog: 4096 });
