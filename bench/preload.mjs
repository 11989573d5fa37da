// Loaded into each Node proxy under test: keeps it on loopback, and reports its pauses and live heap when asked.
import { Server } from 'node:net';
import { monitorEventLoopDelay } from 'node:perf_hooks';

const { listen } = Server.prototype;
Server.prototype.listen = function (port, ...rest) {
  const callback = rest.find((argument) => typeof argument === 'function');
  return typeof port === 'object'
    ? listen.call(this, port, ...rest)
    : listen.call(this, port, '127.0.0.1', callback);
};

let delays = null;
process.on('message', (message) => {
  if (message === 'start') {
    delays = monitorEventLoopDelay({ resolution: 1 });
    delays.enable();
  } else if (message === 'heap') {
    globalThis.gc();
    globalThis.gc();
    const { heapUsed, external } = process.memoryUsage();
    process.send((heapUsed + external) / 1024);
  } else {
    delays.disable();
    process.send(delays.max / 1e6);
  }
});
