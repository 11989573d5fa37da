// The standby replica of an upstream: who may use it, and what it is sent. Each side's credentials stay on that side.
import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { FALLBACK } from '../../core/record.ts';
import type { FallbackSettings } from '../../core/settings.ts';
import { renameInBody, renameInPath } from '../../protocols/model-rename.ts';
import { keysOf, parameterOf } from '../credentials.ts';
import { Replica, type ReplicaLoad } from '../replicas/replica.ts';
import type { OutboundRequest, PoolOptions } from '../upstream/connections.ts';

/** No list of credentials and account headers could be complete, so only what is known to be harmless is passed on. */
const PASSED_HEADER =
  /^(?:content-(?:type|encoding)|accept(?:-encoding|-language)?|user-agent|trace(?:parent|state)|x-request-id|anthropic-(?:version|beta)|openai-beta|x-stainless-.*)$/i;
const PASSED_PARAMETER =
  /^(?:alt|api-version|beta|stream|starting_after|include(?:\[\]|%5B%5D)?|after|limit|order)$/;
/** With one, a path could lead to any of the fallback's endpoints. */
const DOT_SEGMENT = /(?:\.|%2e){2}/i;

interface AppRequest {
  incoming: IncomingMessage;
  path: string;
  query: string;
  websocket: boolean;
  mayBorrow: boolean;
}

interface Message {
  path: string;
  query: string;
  headers: string[];
  body: OutboundRequest['body'];
}

export class Fallback extends Replica {
  readonly settings: FallbackSettings;
  readonly #keyDigests: Buffer[] | null;
  readonly #ownHeaders: Record<string, string>;
  readonly #ownParameters: URLSearchParams;

  constructor(settings: FallbackSettings, load: ReplicaLoad, options: PoolOptions) {
    super(FALLBACK, load, options);
    this.settings = settings;
    this.#keyDigests = settings.keys?.map(digestOf) ?? null;
    this.#ownHeaders = {
      ...(this.authorization && { authorization: this.authorization }),
      ...settings.headers,
    };
    this.#ownParameters = options.url.searchParams;
  }

  /** Whether the sender of a request may spend it. */
  admits({ incoming, path, query, websocket, mayBorrow }: AppRequest): boolean {
    const lends = this.hasCredentials || Object.keys(this.#ownHeaders).length > 0;
    if (websocket || DOT_SEGMENT.test(path) || (lends && !mayBorrow)) return false;
    const allowed = this.#keyDigests;
    if (allowed === null) return true;
    const given = keysOf(incoming, query).map(digestOf);
    return given.some((digest) => allowed.some((known) => timingSafeEqual(digest, known)));
  }

  /** In a compressed body, no model can be renamed. */
  serves(model: string | null, { incoming }: AppRequest): boolean {
    const name = this.#nameOf(model);
    return (
      this.settings.models === null || (name !== undefined && (name === model || !isCompressed(incoming)))
    );
  }

  /** From what the upstream would get of a call to `model`, to what the fallback gets. */
  rewrite({ path, query, headers, body }: Message, incoming: IncomingMessage, model: string | null): Message {
    const name = this.#nameOf(model);
    const passedHeaders = headers.filter((_, index) => {
      const header = headers[index - (index % 2)] ?? '';
      return PASSED_HEADER.test(header) && !(header.toLowerCase() in this.#ownHeaders);
    });
    const passedPairs = query
      .slice(1)
      .split('&')
      .filter((pair) => {
        const parameter = parameterOf(pair);
        return PASSED_PARAMETER.test(parameter) && !this.#ownParameters.has(parameter);
      });
    const renames = name !== undefined && Buffer.isBuffer(body) && !isCompressed(incoming);
    return {
      path: name === undefined ? path : renameInPath(path, name),
      query: passedPairs.length === 0 ? '' : `?${passedPairs.join('&')}`,
      headers: [...passedHeaders, ...Object.entries(this.#ownHeaders).flat()],
      body: renames ? renameInBody(body, incoming.headers['content-type'], name) : body,
    };
  }

  #nameOf(model: string | null): string | undefined {
    return model === null ? undefined : this.settings.models?.get(model);
  }
}

function isCompressed({ headers }: IncomingMessage): boolean {
  return (headers['content-encoding'] ?? 'identity') !== 'identity';
}

/** Digests are all of one length, so comparing them tells nothing of a key's. */
function digestOf(key: string): Buffer {
  return createHash('sha256').update(key).digest();
}
