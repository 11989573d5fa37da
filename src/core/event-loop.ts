import { setImmediate } from 'node:timers/promises';

let lastSlice: Promise<void> = Promise.resolve();

/** Callers get a pass of the event loop each, so that the work of many readers never adds up in one. */
export function ownSlice(): Promise<void> {
  lastSlice = lastSlice.then(() => setImmediate());
  return lastSlice;
}
