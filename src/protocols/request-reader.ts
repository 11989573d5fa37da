import { NOTHING_ASKED, type RequestFacts, type StoredState, type Turn } from '../core/conversation.ts';
import { extended } from '../core/extended.ts';
import { guarded } from '../core/guard.ts';
import type { Losses, UnmeasuredReason } from '../core/sink.ts';
import { nameOf } from '../core/text.ts';
import type { Dialect } from './dialects/dialect.ts';
import { willReason } from './dialects/reasoning.ts';
import { drawsImages, isUnhurried, offersTools } from './dialects/slow-work.ts';
import { type Fields, fields, isFields } from './dialects/values.ts';
import { BLANKS } from './framing.ts';
import { REQUEST_PLAN } from './request-shape.ts';
import { addsActingTool, isRepeatable } from './side-effects.ts';
import { partsOf, storedStateOf } from './stored-state.ts';
import { Decompressor } from './wire/decompress.ts';
import { JsonReader } from './wire/json-reader.ts';
import { boundaryOf, MultipartReader } from './wire/multipart.ts';

const FORM_FIELDS = ['model', 'stream'];
/** The messages in this much of a body are handed on together. */
const BATCH_BYTES = 64 * 1024;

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
  readonly #form: MultipartReader | null;
  /** Any body but a multipart one, since `curl -d` calls JSON a form. */
  readonly #json = new JsonReader(REQUEST_PLAN);
  #jsonBytes = 0;
  #decoded = true;
  #batchOfferedTools = false;
  #addsActingTool = false;
  #storedState: StoredState = 'none';

  constructor(options: RequestOptions) {
    const { header } = options;
    const boundary = boundaryOf(header('content-type'));
    this.#options = options;
    this.#form = boundary === null ? null : new MultipartReader(boundary, FORM_FIELDS);
    this.#decompressor = new Decompressor(header('content-encoding'), {
      data: (chunk) => (this.#form ? this.#form.push(chunk) : this.#readJson(chunk)),
      failed: (reason) => this.#fail(reason),
    });
  }

  /** Roughly the memory that it takes. */
  get keptBytes(): number {
    return this.#json.keptBytes + this.#decompressor.keptBytes;
  }

  /** Lets go of the conversation, or if that is gone already, of the decompressor. */
  shed(): void {
    if (!this.skimming && this.#form === null) {
      this.#json.skim();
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
    const { value = this.#form?.fields, trimmed } = whole ? this.#json.take() : this.#json.takePartial();
    if (trimmed) losses.unmeasured('oversized');
    else if (whole && this.#jsonBytes > 0 && !isFields(value)) losses.unmeasured('malformed');
    const envelope = fields(value);
    const members = unwrapped(envelope);
    const facts: RequestFacts = extended(NOTHING_ASKED, {
      model: nameOf(members.model),
      stream: members.stream === true,
      unhurried: isUnhurried(members, header),
      turns: [],
    });
    // An MCP server takes JSON-RPC at a path that looks like Anthropic's.
    if ('jsonrpc' in members) return { ...facts, callsNoModel: true };
    guarded(losses, () => Object.assign(facts, dialect.request(envelope, path)));
    facts.reasoning = willReason(members, facts.model);
    facts.wholeOutput ||=
      this.#batchOfferedTools || offersTools(members) || drawsImages(members, facts.model);
    // What we skipped may have asked for reasoning, or offered tools. A late alarm is better than a false one.
    if (this.skimming) Object.assign(facts, { turns: [], reasoning: true, wholeOutput: true });
    else if (whole && !trimmed && isFields(value)) {
      this.#readParts(members);
      facts.repeatable = !this.#addsActingTool && isRepeatable(dialect.api, members, facts.model);
      facts.storedState = this.#storedState;
    }
    return facts;
  }

  #readJson(chunk: Buffer): void {
    const { dialect, path, onTurns } = this.#options;
    let at = 0;
    while (this.#jsonBytes === 0 && BLANKS.has(chunk[at] ?? 0)) at++;
    this.#jsonBytes += chunk.length - at;
    for (; at < chunk.length; at += BATCH_BYTES) {
      this.#json.push(chunk, at, Math.min(at + BATCH_BYTES, chunk.length));
      const envelope = onTurns && this.#jsonBytes >= BATCH_BYTES / 2 && this.#json.takeBatch();
      if (!envelope) continue;
      const batch = unwrapped(envelope);
      this.#batchOfferedTools ||= offersTools(batch);
      this.#readParts(batch);
      onTurns(dialect.request(batch, path).turns ?? []);
    }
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

/** Gemini CLI wraps its call in `request`. */
function unwrapped(body: Fields): Fields {
  return isFields(body.request) ? { ...body, ...body.request } : body;
}
