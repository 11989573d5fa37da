import type { RequestFacts, StoredState, Turn } from '../core/conversation.ts';
import { guarded } from '../core/guard.ts';
import type { Losses, UnmeasuredReason } from '../core/sink.ts';
import { nameOf } from '../core/text.ts';
import type { Dialect } from './dialects/dialect.ts';
import { willReason } from './dialects/reasoning.ts';
import { isUnhurried, offersTools } from './dialects/slow-work.ts';
import type { Fields } from './dialects/values.ts';
import { JsonBody } from './json-body.ts';
import { addsActingTool, isRepeatable } from './side-effects.ts';
import { partsOf, storedStateOf } from './stored-state.ts';
import { type DecodedListener, type Decompressor, decompressorFor } from './wire/decompress.ts';
import { boundaryOf, MultipartReader } from './wire/multipart.ts';

const FORM_FIELDS = ['model', 'stream'];

export interface RequestOptions {
  dialect: Dialect;
  path: string;
  header(name: string): string | undefined;
  losses: Losses;
  /** More of a compressed body has been read, some time after its `push`. */
  onDecoded?(): void;
  /** If given, takes the messages of a long conversation in batches as they come, so that they are never all kept. */
  onTurns?(turns: Turn[]): void;
  /** Called exactly once. */
  onFacts(facts: RequestFacts): void;
}

/** Reads a copy of a request body for what it asks. */
export class RequestReader {
  /** The conversation was given up, so the facts will have no turns, and are only those at the top of the body. */
  skimming = false;
  readonly #options: RequestOptions;
  readonly #decompressor: Decompressor | null;
  /** Dropped with the facts, so that an open stream does not hold its prompt. */
  #body: JsonBody | MultipartReader | null;
  #decoded = true;
  #batchOfferedTools = false;
  #addsActingTool = false;
  #storedState: StoredState = 'none';

  constructor(options: RequestOptions) {
    const { dialect, path, header, losses, onDecoded, onTurns } = options;
    const onBatch = (batch: Fields): void => {
      this.#batchOfferedTools ||= offersTools(batch);
      this.#readParts(batch);
      onTurns?.(dialect.request(batch, path).turns ?? []);
    };
    const boundary = boundaryOf(header('content-type'));
    const listener: DecodedListener = {
      // A compressed body comes back from zlib outside the meter's own guard.
      data: (chunk) => void guarded(losses, () => this.#body?.push(chunk)),
      failed: (reason) => this.#fail(reason),
      decoded: onDecoded,
    };
    this.#options = options;
    this.#body =
      boundary === null
        ? new JsonBody(losses, onTurns && onBatch)
        : new MultipartReader(boundary, FORM_FIELDS);
    this.#decompressor = decompressorFor(header('content-encoding'), listener);
    if (!this.#decompressor) losses.unmeasured('encoding');
  }

  /** Roughly the memory that it takes. */
  get keptBytes(): number {
    return (this.#body instanceof JsonBody ? this.#body.keptBytes : 0) + (this.#decompressor?.keptBytes ?? 0);
  }

  /** Lets go of the conversation, or if that is gone already, of the decompressor. */
  shed(): void {
    if (!this.skimming && this.#body instanceof JsonBody) {
      this.#body.skim();
      this.skimming = true;
      this.#options.losses.unmeasured('overload');
    } else if (this.#decoded && this.#decompressor?.compressed) {
      this.#fail('overload');
      this.#decompressor.destroy();
    }
  }

  push(chunk: Buffer, arrivedAt = 0): void {
    this.#decompressor?.push(chunk, arrivedAt);
  }

  /** The facts follow at once, unless the body is compressed. */
  end(): void {
    if (this.#decompressor) this.#decompressor.end(() => this.#report(true));
    else this.#report(false);
  }

  /** Gives the facts now, from what has been read so far. */
  destroy(): void {
    this.#report(false);
    this.#decompressor?.destroy();
  }

  #readParts(body: Fields): void {
    const parts = partsOf(body);
    const state = storedStateOf(body, parts);
    this.#addsActingTool ||= parts.some(addsActingTool);
    if (state !== 'none' && this.#storedState !== 'uploads') this.#storedState = state;
  }

  #fail(reason: UnmeasuredReason): void {
    this.#decoded = false;
    this.#options.losses.unmeasured(reason);
  }

  #report(ended: boolean): void {
    const { dialect, path, header, losses, onFacts } = this.#options;
    const body = this.#body;
    if (!body) return;
    this.#body = null;
    const whole = ended && this.#decoded;
    const { members = {}, understood } = guarded(losses, () => body.take(whole)) ?? {};
    const facts: RequestFacts = {
      model: nameOf(members.model),
      stream: members.stream === true,
      reasoning: false,
      unhurried: isUnhurried(members, header),
      turns: [],
      conversational: true,
      previousResponseId: null,
    };
    guarded(losses, () => Object.assign(facts, dialect.request(members, path)));
    facts.reasoning = willReason(members, facts.model);
    facts.wholeOutput ||= this.#batchOfferedTools || offersTools(members);
    // What we skipped may have asked for reasoning, or offered tools. A late alarm is better than a false one.
    if (this.skimming) Object.assign(facts, { turns: [], reasoning: true, wholeOutput: true });
    // An MCP server takes JSON-RPC at a path that looks like Anthropic's.
    else if (understood && whole && !('jsonrpc' in members)) {
      this.#readParts(members);
      facts.repeatable = !this.#addsActingTool && isRepeatable(dialect.api, members, facts.model);
      facts.storedState = this.#storedState;
    }
    onFacts(facts);
  }
}
