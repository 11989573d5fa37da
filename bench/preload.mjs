// Loaded into each Node proxy under test: keeps it on loopback, and reports the rounds of its event loop when asked.
import { openSync, readSync } from 'node:fs';
import { Server } from 'node:net';

const { listen } = Server.prototype;
Server.prototype.listen = function (port, ...rest) {
  const callback = rest.find((argument) => typeof argument === 'function');
  return typeof port === 'object'
    ? listen.call(this, port, ...rest)
    : listen.call(this, port, '127.0.0.1', callback);
};

const schedstat = openSync('/proc/thread-self/schedstat', 'r');
const line = Buffer.alloc(64);

/** The CPU time of this thread. Unlike the wall clock, it stands still while another process has the core. */
function threadCpuMs() {
  return Number.parseInt(line.toString('latin1', 0, readSync(schedstat, line, 0, line.length, 0)), 10) / 1e6;
}

// A benchmark that is killed leaves no proxy behind.
process.on('disconnect', () => process.exit(1));

let timer = null;
let mostMs = 0;
process.on('message', (message) => {
  if (message === 'start') {
    let lastMs = threadCpuMs();
    mostMs = 0;
    // A timer that is always due runs once in each round of the event loop.
    timer = setInterval(() => {
      const nowMs = threadCpuMs();
      mostMs = Math.max(mostMs, nowMs - lastMs);
      lastMs = nowMs;
    }, 1);
  } else {
    clearInterval(timer);
    process.send(mostMs);
  }
});
