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
import { Decompressor } from './wire/decompress.ts';
import { boundaryOf, MultipartReader } from './wire/multipart.ts';

const FORM_FIELDS = ['model', 'stream'];

export interface RequestOptions {
  dialect: Dialect;
  path: string;
  header(name: string): string | undefined;
  losses: Losses;
  /** If given, takes the messages of a long conversation in batches as they come, so that they are never all kept. */
  onTurns?(turns: Turn[]): void;
}

/** Reads a copy of a request body for what it asks. */
export class RequestReader {
  /** The conversation was given up, so the facts will have no turns, and are only those at the top of the body. */
  skimming = false;
  readonly #options: RequestOptions;
  readonly #decompressor: Decompressor;
  readonly #body: JsonBody | MultipartReader;
  #decoded = true;
  #batchOfferedTools = false;
  #addsActingTool = false;
  #storedState: StoredState = 'none';

  constructor(options: RequestOptions) {
    const { dialect, path, header, losses, onTurns } = options;
    const onBatch = (batch: Fields): void => {
      this.#batchOfferedTools ||= offersTools(batch);
      this.#readParts(batch);
      onTurns?.(dialect.request(batch, path).turns ?? []);
    };
    const boundary = boundaryOf(header('content-type'));
    this.#options = options;
    this.#body =
      boundary === null
        ? new JsonBody(losses, onTurns && onBatch)
        : new MultipartReader(boundary, FORM_FIELDS);
    this.#decompressor = new Decompressor(header('content-encoding'), {
      data: (chunk) => this.#body.push(chunk),
      failed: (reason) => this.#fail(reason),
    });
  }

  /** Roughly the memory that it takes. */
  get keptBytes(): number {
    return (this.#body instanceof JsonBody ? this.#body.keptBytes : 0) + this.#decompressor.keptBytes;
  }

  /** Lets go of the conversation, or if that is gone already, of the decompressor. */
  shed(): void {
    if (!this.skimming && this.#body instanceof JsonBody) {
      this.#body.skim();
      this.skimming = true;
      this.#options.losses.unmeasured('overload');
    } else if (this.#decoded && this.#decompressor.compressed) {
      this.#fail('overload');
      this.#decompressor.stop();
    }
  }

  push(chunk: Buffer, arrivedAt = 0): void {
    this.#decompressor.push(chunk, arrivedAt);
  }

  /** The facts, of a body that has `ended` or else of what has come. To be called once. */
  take(ended: boolean): RequestFacts {
    const { dialect, path, header, losses } = this.#options;
    this.#decompressor.stop();
    const whole = ended && this.#decoded;
    const { members = {}, understood } = guarded(losses, () => this.#body.take(whole)) ?? {};
    const facts: RequestFacts = {
      model: nameOf(members.model),
      stream: members.stream === true,
      reasoning: false,
      unhurried: isUnhurried(members, header),
      turns: [],
      conversational: true,
      previousResponseId: null,
    };
    // An MCP server takes JSON-RPC at a path that looks like Anthropic's.
    if ('jsonrpc' in members) return { ...facts, callsNoModel: true };
    guarded(losses, () => Object.assign(facts, dialect.request(members, path)));
    facts.reasoning = willReason(members, facts.model);
    facts.wholeOutput ||= this.#batchOfferedTools || offersTools(members);
    // What we skipped may have asked for reasoning, or offered tools. A late alarm is better than a false one.
    if (this.skimming) Object.assign(facts, { turns: [], reasoning: true, wholeOutput: true });
    else if (understood && whole) {
      this.#readParts(members);
      facts.repeatable = !this.#addsActingTool && isRepeatable(dialect.api, members, facts.model);
      facts.storedState = this.#storedState;
    }
    return facts;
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
}
