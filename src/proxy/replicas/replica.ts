import { isCredential, parameterOf } from '../credentials.ts';
import { isUnder } from '../paths.ts';
import { ConnectionPool, type PoolOptions } from '../upstream/connections.ts';
import { basicCredentials } from '../upstream/outbound-proxy.ts';
import { ReplicaHealth } from './replica-health.ts';

/** What a replica keeps across reloads. */
export class ReplicaLoad {
  readonly health = new ReplicaHealth();
  open = 0;
  /** The open requests that count against `maxConcurrent`. */
  slotsTaken = 0;
  /** Higher for one that was chosen more recently, so that ties rotate. */
  lastChoice = 0;
}

/** One URL of an upstream. */
export class Replica {
  readonly name: string;
  readonly origin: string;
  /** From the URL's user and password; sent when the request has no authorization of its own. */
  readonly authorization: string | null;
  readonly pool: ConnectionPool;
  readonly load: ReplicaLoad;
  readonly #basePath: string;
  /** The ways in which a request may repeat the end of the base path, such as `/v1`. */
  readonly #repeats: string[];
  readonly #queryPairs: string[];

  constructor(name: string, load: ReplicaLoad, options: PoolOptions) {
    const { url } = options;
    this.name = name;
    this.origin = url.origin;
    this.authorization = basicCredentials(url);
    this.pool = new ConnectionPool(options);
    this.load = load;
    this.#basePath = url.pathname.replace(/\/+$/, '');
    const version = /\/v\d\w*$/.exec(this.#basePath)?.[0];
    this.#repeats = version === undefined ? [] : [this.#basePath, version];
    this.#queryPairs = url.search.slice(1).split('&').filter(Boolean);
  }

  get hasCredentials(): boolean {
    return this.authorization !== null || this.#queryPairs.some(isCredential);
  }

  get hasVersion(): boolean {
    return /\/v\d/.test(this.#basePath);
  }

  /** `rest` is the request's path after the upstream's prefix. */
  pathFor(rest: string): string {
    return this.#basePath + this.withoutRepeat(rest) || '/';
  }

  withoutRepeat(rest: string): string {
    return rest.slice(this.#repeats.find((repeat) => isUnder(rest, repeat))?.length);
  }

  /** The request's query, with its `?`, followed by the parameters of the replica's URL that it does not set. */
  queryFor(query: string, withCredentials: boolean): string {
    const ours = this.#queryPairs.filter((pair) => withCredentials || !isCredential(pair));
    if (ours.length === 0) return query;
    const pairs = query.slice(1).split('&').filter(Boolean);
    const keys = new Set(pairs.map(parameterOf));
    return `?${[...pairs, ...ours.filter((pair) => !keys.has(parameterOf(pair)))].join('&')}`;
  }
}
