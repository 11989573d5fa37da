import { type JsonDocument, JsonReader } from './json-reader.ts';
import { REPLY_PLAN } from './reply-shape.ts';

/** Where a framer delivers what it finds. */
export interface FrameListener {
  /** When the chunk that is being read arrived. */
  readonly arrivedAt: number;
  /**
   * One event. Its value is undefined if it was not JSON. `name` is '' where the framing gives none.
   * `arrivedAt` is given where only a later chunk showed that the event was whole.
   */
  payload(document: JsonDocument, name: string, arrivedAt?: number): void;
  /** The `[DONE]` marker. */
  done(): void;
  /** An error that the framing itself carries. */
  exception(type: string): void;
  /** Bytes that belong to no event. */
  junk(): void;
  /** The next event cannot be found any more. */
  lost(): void;
}

/** Cuts a stream into events, with the same result wherever its chunks were cut. */
export abstract class Framer<Listener = unknown> {
  protected readonly listener: Listener;
  /** Takes each event's JSON as it arrives. */
  protected readonly json = new JsonReader(REPLY_PLAN);

  constructor(listener: Listener) {
    this.listener = listener;
  }

  /** Roughly the memory that the unfinished event takes. */
  get keptBytes(): number {
    return this.json.keptBytes;
  }

  /** Part of an event has come, and its end has not. */
  abstract get midEvent(): boolean;
  abstract push(chunk: Buffer): void;
  /** The body has ended cleanly. */
  abstract end(): void;
  /** The bytes of one last, failing event, or null in the middle of another. */
  abstract encodeFailure(json: string, name: string | undefined): Buffer | null;
}
