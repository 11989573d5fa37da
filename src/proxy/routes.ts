// From a request's target to an upstream and a path under it. Nothing in a request can choose a host.
import { lookup } from 'node:dns';
import { isIPv6, type LookupFunction } from 'node:net';
import type { SecureContext } from 'node:tls';
import { portOf } from '../core/base-url.ts';
import type { Clock } from '../core/clock.ts';
import { bareHost } from '../core/hosts.ts';
import type { Journal } from '../core/journal.ts';
import type { Upstream } from '../core/settings.ts';
import type { ReplicaStatus } from '../core/sink.ts';
import { Descriptors } from './descriptors.ts';
import { GoogleUploads } from './google-uploads.ts';
import { Fallback } from './hedge/fallback.ts';
import { isUnder } from './paths.ts';
import { AddressBook, type AddressBookOptions } from './replicas/address-book.ts';
import { Replica, ReplicaLoad } from './replicas/replica.ts';
import { ReplicaSet, type UpstreamSharing, type Visit } from './replicas/replica-set.ts';
import type { SharedCap } from './replicas/shared-cap.ts';
import { SlotQueue } from './replicas/slot-queue.ts';
import type { PoolOptions } from './upstream/connections.ts';
import { outboundProxyFor } from './upstream/outbound-proxy.ts';

/** What an upstream keeps across reloads, by its name. */
export interface UpstreamLoad {
  readonly slots: SlotQueue;
  readonly replicas: ReplicaSet;
  open: number;
  /** When one of its own replicas last began to answer a call. */
  answeredAt: number;
  fallbackAnsweredAt: number;
  /** When the latest call came that may be sent to both it and its fallback. */
  rescuableAt: number;
}

export class Route {
  readonly upstream: Upstream;
  readonly load: UpstreamLoad;
  /** Stands for all the replicas until one is chosen. */
  readonly #first: Replica;

  constructor(upstream: Upstream, load: UpstreamLoad, first: Replica) {
    this.upstream = upstream;
    this.load = load;
    this.#first = first;
  }

  get origin(): string {
    return this.#first.origin;
  }

  get fallback(): Fallback | null {
    const { standby } = this.load.replicas;
    return standby instanceof Fallback ? standby : null;
  }

  upstreamPath(path: string, replica = this.#first): string {
    const { prefix } = this.upstream;
    // The file of one of Google's uploads comes without the prefix.
    const rest = isUnder(path, prefix) ? path.slice(prefix.length) : path;
    // A fallback's version may differ, or stand earlier in its URL, as in Gemini's `/v1beta/openai`.
    return replica.pathFor(
      replica instanceof Fallback && replica.hasVersion ? this.#first.withoutRepeat(rest) : rest,
    );
  }
}

export interface RoutesOptions extends Partial<Pick<AddressBookOptions, 'lookUp' | 'notice'>> {
  roots?: SecureContext;
}

export class Routes {
  /** Hears that a name's addresses have changed. */
  onReplicasChanged = (): void => {};
  readonly descriptors = new Descriptors();
  readonly #clock: Clock;
  readonly #env: NodeJS.ProcessEnv;
  readonly #roots: SecureContext | undefined;
  readonly #addresses: AddressBook;
  readonly #uploads = new GoogleUploads();
  /** Longest prefix first. */
  #routes: Route[] = [];
  #sharingOf: ((upstream: string) => UpstreamSharing) | undefined;

  constructor(
    clock: Clock,
    env: NodeJS.ProcessEnv,
    { roots, lookUp, notice = () => {} }: RoutesOptions = {},
  ) {
    this.#clock = clock;
    this.#env = env;
    this.#roots = roots;
    this.#addresses = new AddressBook({ clock, lookUp, notice, onChange: () => this.#useNewAddresses() });
  }

  get all(): readonly Route[] {
    return this.#routes;
  }

  /** Joins other instances. It comes before the first `set`. */
  share(journal: Journal, capOf: (upstream: string) => SharedCap): void {
    const write = journal.channel<[string, Visit]>('visit', ([name, visit]) =>
      this.#routes.find(({ upstream }) => upstream.name === name)?.load.replicas.noteVisitOfAnother(visit),
    );
    this.#sharingOf = (name) => ({
      journal,
      cap: capOf(name),
      onVisit: (visit) => write([name, visit], this.#clock.now()),
    });
  }

  /** Requests that have been sent finish where they are. If this throws, nothing has changed. */
  set(upstreams: readonly Upstream[]): void {
    const planned = upstreams.map((upstream) => {
      const load =
        this.#routes.find((route) => route.upstream.name === upstream.name)?.load ??
        this.#newLoad(upstream.name);
      const fallback = this.#fallbackOf(upstream, load.replicas.standby);
      return { upstream, load, replicas: this.#replicasOf(upstream, load.replicas.all), fallback };
    });
    for (const { load, fallback } of this.#routes)
      for (const replica of [...load.replicas.all, fallback]) replica?.pool.close();
    this.#routes = planned
      .map(({ upstream, load, replicas }) => new Route(upstream, load, replicas[0]))
      .sort((a, b) => b.upstream.prefix.length - a.upstream.prefix.length);
    this.#addresses.follow(
      upstreams.flatMap(({ dnsUrls }) => dnsUrls.map((url) => bareHost(new URL(url).hostname))),
    );
    for (const { upstream, load, replicas, fallback } of planned) {
      load.replicas.scales = upstream.dnsUrls.length > 0;
      load.replicas.set(replicas, upstream.maxConcurrent, fallback);
      load.slots.admitWaiting();
    }
  }

  /** Adds an upstream that has no prefix, and leaves the others' connections open. */
  add(upstream: Upstream): Route {
    const load = this.#newLoad(upstream.name);
    const replicas = this.#replicasOf(upstream, []);
    load.replicas.set(replicas, upstream.maxConcurrent);
    const route = new Route(upstream, load, replicas[0]);
    this.#routes.push(route);
    return route;
  }

  find(path: string, query = ''): Route | undefined {
    const byPrefix = this.#routes.find((route) => isUnder(path, route.upstream.prefix));
    return this.#uploads.routeFor(path, query, byPrefix, this.#routes);
  }

  replicaStatuses(): ReplicaStatus[] {
    return this.#routes.flatMap(({ upstream, fallback, load: { replicas } }) =>
      replicas.several
        ? replicas.all.concat(fallback ?? []).map(({ name, load }) => ({
            upstream: upstream.name,
            replica: name,
            resting: load.health.resting,
          }))
        : [],
    );
  }

  /** Replicas that stay keep their connections. One that has gone finishes its requests. */
  #useNewAddresses(): void {
    for (const { upstream, load } of this.#routes) {
      if (upstream.dnsUrls.length === 0) continue;
      const { all: before, standby } = load.replicas;
      const replicas = this.#replicasOf(upstream, before).map(
        (next) => before.find(({ name, origin }) => name === next.name && origin === next.origin) ?? next,
      );
      for (const replica of before) if (!replicas.includes(replica)) replica.pool.close();
      load.replicas.set(replicas, upstream.maxConcurrent, standby);
      load.slots.admitWaiting();
    }
    this.onReplicasChanged();
  }

  #newLoad(name: string): UpstreamLoad {
    const replicas = new ReplicaSet(this.#clock, this.#sharingOf?.(name));
    const slots = new SlotQueue(
      this.#clock,
      () => replicas.hasFreeSlot(),
      (then) => (replicas.sharedCap ? replicas.sharedCap.whenOpen(then) : then()),
    );
    const never = Number.NEGATIVE_INFINITY;
    return { replicas, slots, open: 0, answeredAt: never, fallbackAnsweredAt: never, rescuableAt: never };
  }

  #fallbackOf(upstream: Upstream, before: Replica | null): Fallback | null {
    const { fallback } = upstream;
    const load = before?.load ?? new ReplicaLoad();
    return fallback && new Fallback(fallback, load, this.#poolOptions(upstream, new URL(fallback.url)));
  }

  #poolOptions({ connectTimeoutMs }: Upstream, url: URL, ip?: string): PoolOptions {
    return {
      url,
      // A forward proxy would choose the address itself.
      proxy: ip === undefined ? outboundProxyFor(url, this.#env) : null,
      lookup: ip === undefined ? undefined : always(ip),
      roots: this.#roots,
      connectTimeoutMs,
      clock: this.#clock,
      descriptors: this.descriptors,
    };
  }

  #replicasOf(upstream: Upstream, before: readonly Replica[]): [Replica, ...Replica[]] {
    const repeats = new Map<string, number>();
    const replicaAt = (url: URL, ip?: string): Replica => {
      const host = ip !== undefined && isIPv6(ip) ? `[${ip}]` : (ip ?? url.hostname);
      const address = `${host}:${portOf(url)}`;
      const count = (repeats.get(address) ?? 0) + 1;
      repeats.set(address, count);
      const name = count === 1 ? address : `${address}#${count}`;
      const load = before.find((replica) => replica.name === name)?.load ?? new ReplicaLoad();
      return new Replica(name, load, this.#poolOptions(upstream, url, ip));
    };
    const replicasAt = (text: string): [Replica, ...Replica[]] => {
      const url = new URL(text);
      // Until its addresses are known, the name itself is the one replica.
      const [first, ...further] = upstream.dnsUrls.includes(text)
        ? this.#addresses.addressesOf(bareHost(url.hostname))
        : [];
      return [replicaAt(url, first), ...further.map((ip) => replicaAt(url, ip))];
    };
    return [...replicasAt(upstream.url), ...upstream.furtherUrls.flatMap(replicasAt)];
  }
}

/** The URL keeps its name, for the Host header and for TLS. Only the connection goes to `ip`. */
function always(ip: string): LookupFunction {
  return (_name, options, done) => lookup(ip, options, done);
}
