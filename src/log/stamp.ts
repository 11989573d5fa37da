import type { LogLine } from '../core/record.ts';
import type { Sink } from '../core/sink.ts';

/** The first of the sinks, so that all the others see who wrote a line. A database also needs its number. */
export function stampingSink(instance: string, isNumbered: boolean): Sink {
  let seq = 0;
  const stamp = (line: LogLine): void => {
    line.instance = instance;
    if (isNumbered) line.seq = ++seq;
  };
  return { name: 'stamp', onRecord: stamp, onStall: stamp, onStage: stamp, onClient: stamp };
}
