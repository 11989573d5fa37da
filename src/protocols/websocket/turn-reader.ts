import type { ReplyListener } from '../../core/signals.ts';
import type { Dialect } from '../dialects/dialect.ts';
import { ReplyTracker } from '../dialects/reply-tracker.ts';
import { errorCodeOf, isError } from '../events.ts';
import type { ReplyReader } from '../reply-reader.ts';

/** The reader of one turn's reply. Its socket has done the framing, and gives it whole messages of its API. */
export function readTurn(dialect: Dialect, listener: ReplyListener): ReplyReader {
  const reply = new ReplyTracker(listener);
  return {
    timed: true,
    opaque: false,
    unreadable: false,
    inLargeEvent: false,
    message(message, arrivedAt) {
      listener.event(arrivedAt);
      if (isError(message)) reply.error(errorCodeOf(message));
      else dialect.event(message, reply, '');
    },
    push: () => {},
    end: (_clean, done) => done(),
    destroy: () => {},
    errorEvent: () => null,
  };
}
