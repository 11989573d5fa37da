import { createInflateRaw, type InflateRaw } from 'node:zlib';
import type { UnmeasuredReason } from '../../core/sink.ts';
import { REQUEST_PLAN } from '../request-shape.ts';
import { type JsonDocument, JsonReader } from '../wire/json-reader.ts';
import type { JsonPlan } from '../wire/json-shape.ts';
import { REPLY_PLAN } from '../wire/reply-shape.ts';
import { type MessagePiece, withMask } from './frames.ts';

/** What one socket's pieces may take while they wait to be read. The relay is never slowed down for it. */
const MAX_WAITING_BYTES = 32 * 1024 * 1024;
/** What a waiting piece costs beside its bytes. */
const STEP_BYTES = 256;
/** An inflater's window, tables and buffers. It lives as long as its socket. */
const INFLATER_BYTES = 64 * 1024;
/** A message that inflates to more is taken for a bomb. */
const MAX_INFLATED_BYTES = 128 * 1024 * 1024;
/** A sender leaves this off the end of each compressed message (RFC 7692). */
const DEFLATE_TAIL = Buffer.from([0x00, 0x00, 0xff, 0xff]);

export type SocketSide = 'client' | 'server';

/** Memory that all sockets share for measuring. */
export interface SharedBytes {
  /** False if that much is not left. */
  take(bytes: number): boolean;
  giveBack(bytes: number): void;
}

export interface SocketMessage {
  from: SocketSide;
  document: JsonDocument;
  /** When its first byte arrived, and its last. */
  beganAt: number;
  arrivedAt: number;
}

export interface MessageListener {
  message(message: SocketMessage): void;
  /** All that was pushed has been read. */
  caughtUp(): void;
  /** No message follows. */
  failed(reason: UnmeasuredReason): void;
}

type MessageStep = { at: number; bytes: number } & (
  | { side: SideReader; piece: MessagePiece }
  | { action: () => void }
);

/** The message that one side is in the middle of. */
class SideReader {
  readonly from: SocketSide;
  readonly plan: JsonPlan;
  readonly json: JsonReader;
  /** One for all messages, since each may refer back to those before it. */
  inflater: InflateRaw | null = null;
  beganAt: number | null = null;
  messageBytes = 0;

  constructor(from: SocketSide, plan: JsonPlan) {
    this.from = from;
    this.plan = plan;
    this.json = new JsonReader(plan);
  }

  /** The JSON reader keeps no more than its budget. */
  get keptBytes(): number {
    return Math.min(this.messageBytes, this.plan.bytes);
  }
}

/**
 * Turns the pieces of both sides into JSON messages, in the order in which they arrived. Plain pieces are read at once.
 * Compressed ones go to zlib's threads, and all that follows waits, so an answer is never
 * read before its question.
 */
export class MessageReader {
  readonly #allowance: SharedBytes;
  readonly #listener: MessageListener;
  readonly #sides = {
    client: new SideReader('client', REQUEST_PLAN),
    server: new SideReader('server', REPLY_PLAN),
  };
  /** The first is under way. */
  #steps: MessageStep[] = [];
  #waitingBytes = 0;
  #takenBytes = 0;
  #stopped = false;

  constructor(allowance: SharedBytes, listener: MessageListener) {
    this.#allowance = allowance;
    this.#listener = listener;
  }

  /** When the oldest bytes that have not been read arrived, or null if there are none. */
  get unreadSince(): number | null {
    return this.#steps[0]?.at ?? null;
  }

  push(from: SocketSide, piece: MessagePiece, at: number): void {
    this.#add({ side: this.#sides[from], piece, at, bytes: STEP_BYTES + piece.bytes.length });
  }

  /** Runs `action` once all that was pushed before has been read, unless the reader stops first. */
  afterwards(action: () => void, at: number): void {
    this.#add({ action, at, bytes: STEP_BYTES });
  }

  stop(): void {
    this.#stopped = true;
    this.#steps = [];
    this.#giveBack(this.#takenBytes);
    for (const side of Object.values(this.#sides)) {
      side.inflater?.destroy();
      side.json.discard();
    }
  }

  #add(step: MessageStep): void {
    if (!this.#take(step.bytes)) return;
    this.#waitingBytes += step.bytes;
    if (this.#waitingBytes > MAX_WAITING_BYTES) this.#fail('overload');
    else if (this.#steps.push(step) === 1) this.#guard(() => this.#run());
  }

  #run(): void {
    for (let step = this.#steps[0]; step !== undefined; step = this.#steps[0]) {
      if ('action' in step) {
        step.action();
      } else if (step.piece.compressed) {
        this.#inflate(step.side, step.piece, step);
        return;
      } else {
        this.#read(step.side, withMask(step.piece.bytes, step.piece.mask));
      }
      this.#complete(step);
    }
    if (!this.#stopped) this.#listener.caughtUp();
  }

  #inflate(side: SideReader, { bytes, mask, last }: MessagePiece, step: MessageStep): void {
    if (side.inflater === null && !this.#take(INFLATER_BYTES)) return;
    side.inflater ??= this.#createInflater(side);
    const { inflater } = side;
    const input = last ? Buffer.concat([withMask(bytes, mask), DEFLATE_TAIL]) : withMask(bytes, mask);
    const expectedBytes = inflater.bytesWritten + input.length;
    inflater.write(input, (error) =>
      this.#guard(() => {
        if (error) return this.#fail('encoding');
        // A sender may end a message with a final block, after which zlib reads no more.
        if (last && inflater.bytesWritten < expectedBytes) {
          inflater.destroy();
          side.inflater = this.#createInflater(side);
        }
        this.#complete(step);
        this.#run();
      }),
    );
  }

  #createInflater(side: SideReader): InflateRaw {
    return createInflateRaw()
      .on('error', () => this.#fail('encoding'))
      .on('data', (bytes: Buffer) =>
        this.#guard(() => {
          if (side.messageBytes > MAX_INFLATED_BYTES) this.#fail('oversized');
          else this.#read(side, bytes);
        }),
      );
  }

  #read(side: SideReader, bytes: Buffer): void {
    const keptBefore = side.keptBytes;
    side.messageBytes += bytes.length;
    if (this.#take(side.keptBytes - keptBefore)) side.json.push(bytes);
  }

  #complete(step: MessageStep): void {
    if (this.#stopped) return;
    if ('side' in step) {
      const { side, piece, at } = step;
      const beganAt = side.beganAt ?? at;
      side.beganAt = piece.last ? null : beganAt;
      if (piece.last) this.#deliver(side, beganAt, at);
    }
    if (this.#stopped) return;
    this.#steps.shift();
    this.#waitingBytes -= step.bytes;
    this.#giveBack(step.bytes);
  }

  #deliver(side: SideReader, beganAt: number, arrivedAt: number): void {
    this.#giveBack(side.keptBytes);
    side.messageBytes = 0;
    this.#listener.message({ from: side.from, document: side.json.take(), beganAt, arrivedAt });
  }

  #take(bytes: number): boolean {
    if (this.#stopped) return false;
    if (this.#allowance.take(bytes)) this.#takenBytes += bytes;
    else this.#fail('overload');
    return !this.#stopped;
  }

  #giveBack(bytes: number): void {
    this.#takenBytes -= bytes;
    this.#allowance.giveBack(bytes);
  }

  /** zlib calls back from outside any guard of the meter's. */
  #guard(work: () => void): void {
    try {
      if (!this.#stopped) work();
    } catch {
      this.#fail('internal');
    }
  }

  #fail(reason: UnmeasuredReason): void {
    if (this.#stopped) return;
    this.stop();
    this.#listener.failed(reason);
  }
}
