import type { Losses } from '../core/sink.ts';
import { codeOf } from '../core/text.ts';
import type { Dialect } from './dialects/dialect.ts';
import { errorCodeIn, type ReplyTracker } from './dialects/reply-tracker.ts';
import { type Fields, fields, isFields, text } from './dialects/values.ts';
import type { FrameListener } from './wire/framer.ts';
import type { JsonDocument } from './wire/json-reader.ts';

const HEARTBEAT = /^(?:ping|keep-?alive|heartbeat)$/;

/** Whether a payload reports a failure. Every API does it in one of these ways. */
export function isError(payload: Fields): boolean {
  const { error } = payload;
  const given = isFields(error) ? Object.values(error).some(Boolean) : Boolean(error);
  if (given || payload.type === 'error' || payload.object === 'error') return true;
  // MiniMax, Z.ai and Cloudflare wrap a reply in a status of their own.
  return payload.success === false || vendorCodeOf(payload) !== null;
}

export function errorCodeOf(payload: Fields): string | null {
  return errorCodeIn(payload.error) ?? vendorCodeOf(payload) ?? errorCodeIn(payload);
}

function vendorCodeOf(payload: Fields): string | null {
  // AWS answers a path that it does not serve with a 200 and this.
  const exception = text(fields(payload.Output).__type);
  if (exception !== '') return codeOf(exception.split('#').at(-1));
  const code = fields(payload.base_resp).status_code;
  return typeof code === 'number' && code !== 0 ? codeOf(code) : null;
}

/** Hands a stream's events to its dialect, and judges whether the stream is in that API's format at all. */
export class Events implements FrameListener {
  /** When the chunk that is being read arrived. */
  arrivedAt = 0;
  count = 0;
  /** Something in the stream made no sense, and the answer may have been in it. */
  sawJunk = false;
  /** `foreign` holds from the first event that makes no sense until the first that does. */
  #format: 'unseen' | 'known' | 'foreign' | 'lost' = 'unseen';
  /** An unknown event is no fault if known ones follow, so it is counted only at the end. */
  #uncounted = false;
  readonly #dialect: Dialect;
  readonly #reply: ReplyTracker;
  readonly #losses: Losses;

  constructor(dialect: Dialect, reply: ReplyTracker, losses: Losses) {
    this.#dialect = dialect;
    this.#reply = reply;
    this.#losses = losses;
  }

  get readable(): boolean {
    return this.#format === 'known' || this.#format === 'unseen';
  }

  /** At least one event has been of this API. */
  get recognised(): boolean {
    return this.#format === 'known';
  }

  payload({ value, trimmed }: JsonDocument, name: string, arrivedAt = this.arrivedAt): void {
    const payload = fields(value);
    const failed = name === 'error' || isError(payload);
    // The reply's listener may ask whether the stream is readable while it hears of this event.
    const before = this.#format;
    this.#format = 'known';
    this.#begin(arrivedAt);
    if (trimmed && this.#dialect.body !== 'vectors') this.#losses.unmeasured('oversized');
    if (failed) this.#reply.error(errorCodeOf(payload));
    // llama.cpp adds this to an empty event of whichever API it speaks.
    if (payload.prompt_progress) this.#reply.prefill(fields(payload.prompt_progress).processed);
    if ((isFields(value) && this.#dialect.event(payload, this.#reply, name)) || failed) return;
    this.#format = before;
    if (trimmed || isHeartbeat(value, name)) return;
    // APIs gain new events, so one that we don't know is no fault in a stream that we do.
    if (!isFields(value)) this.junk();
    else if (before === 'unseen') {
      this.#format = 'foreign';
      this.#uncounted = true;
    }
  }

  /** No more events will come. */
  end(): void {
    if (this.#uncounted && this.#format === 'foreign') this.#losses.unmeasured('malformed');
  }

  done(): void {
    if (!this.readable) return;
    const reply = this.#reply;
    this.#begin();
    if (this.#dialect.endsWithDone || reply.finished || !this.recognised) reply.terminal();
    else reply.lack = 'unfinished';
  }

  exception(type: string): void {
    this.#format = 'known';
    this.#begin();
    this.#reply.error(codeOf(type));
  }

  junk(): void {
    this.sawJunk = true;
    if (this.#format !== 'foreign') this.#losses.unmeasured('malformed');
    if (this.#format === 'unseen') this.#format = 'foreign';
  }

  lost(): void {
    this.#losses.unmeasured('malformed');
    this.#format = 'lost';
  }

  #begin(arrivedAt = this.arrivedAt): void {
    this.count++;
    this.#reply.event(arrivedAt);
  }
}

function isHeartbeat(value: unknown, name: string): boolean {
  if (HEARTBEAT.test(name)) return true;
  if (!isFields(value)) return false;
  return typeof value.type === 'string' ? HEARTBEAT.test(value.type) : Object.keys(value).length === 0;
}
