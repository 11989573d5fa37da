import { createHash } from 'node:crypto';
import type { Clock } from '../../core/clock.ts';
import { FALLBACK, type OpenRecord, type RequestRecord, type StallRecord } from '../../core/record.ts';
import type { NotifyTarget } from '../../core/settings.ts';
import type { Losses, Sink, WatchedRequest } from '../../core/sink.ts';
import type { Database } from '../../database/database.ts';
import { Poller } from '../../database/poller.ts';
import type { Query } from '../../database/schema.ts';
import { sqlJson } from '../../database/text.ts';
import type { NotifySink } from './notify-sink.ts';
import type { StalledStream } from './stall-group.ts';

const SHARE_MS = 500;
const MAX_UNSENT = 10_000;

const REPORT = `with dead as (delete from tailspan_notifiers where instance <> $1 and seen < now() - interval '1 hour')
  insert into tailspan_notifiers values ($1, $2, now(), now(), $3)
  on conflict (instance) do update set seen = now(), standing = $3`;
const PEERS = `select instance, standing from tailspan_notifiers
  where receivers = $1 and seen > now() - interval '10 s' order by since, instance`;
const PUT = 'insert into tailspan_news (receivers, news) select $1, jsonb_array_elements($2)';
/** What nobody was left to send is not sent days later. */
const TAKE = `with taken as (
    delete from tailspan_news where receivers = $1 or at < now() - interval '1 hour' returning *
  ) select news from taken where at >= now() - interval '1 hour' order by at`;

type News = { stall: StallRecord; soFar: OpenRecord } | { atFallback: RequestRecord };

/** What a notifier needs to know of an instance, to say that a stall or a move is over. */
interface InstanceStanding {
  /** The open requests that have stalled, by their id. */
  streams: Record<string, StalledStream['stalledNow']>;
  moved: string[];
}

export interface SharedNoticesOptions {
  instance: string;
  clock: Clock;
  losses: Pick<Losses, 'dropped'>;
  targets: readonly NotifyTarget[];
  notifiers: readonly NotifySink[];
  /** The upstreams whose traffic this instance sends to their fallback. */
  moved(): string[];
}

/**
 * Of the instances with the same receivers, the oldest notifies for all, and the others hand it their stalls and moves.
 * One that cannot reach the database notifies for itself: better twice than never.
 */
export class SharedNotices implements Sink {
  readonly name = 'notify';
  readonly #database: Database;
  readonly #options: SharedNoticesOptions;
  /** A digest, since a webhook's URL is a secret. */
  readonly #receivers: string;
  readonly #poller: Poller;
  readonly #unsent: News[] = [];
  readonly #stalled = new Set<WatchedRequest>();
  /** Those that our notifiers watch, of any instance. */
  readonly #streams = new Map<string, StalledStream>();
  #others: InstanceStanding[] = [];
  #isClosed = false;

  constructor(database: Database, options: SharedNoticesOptions) {
    this.#database = database;
    this.#options = options;
    this.#receivers = createHash('sha256').update(JSON.stringify(options.targets)).digest('hex');
    this.#poller = new Poller(options.clock, () => this.#exchange());
  }

  start(): Promise<void> {
    return this.#poller.soon();
  }

  hasMovedElsewhere(upstream: string): boolean {
    return this.#others.some(({ moved }) => moved.includes(upstream));
  }

  onStall(stall: StallRecord, request: WatchedRequest, soFar: OpenRecord): void {
    this.#stalled.add(request);
    this.#add({ stall, soFar });
  }

  onRecord(record: RequestRecord, request: WatchedRequest): void {
    this.#stalled.delete(request);
    if (record.replica === FALLBACK && this.#options.moved().includes(record.upstream ?? ''))
      this.#add({ atFallback: record });
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#poller.stop();
    this.#tell(this.#unsent.splice(0));
    await Promise.all(this.#options.notifiers.map((notifier) => notifier.close()));
  }

  #add(news: News): void {
    if (this.#unsent.length < MAX_UNSENT) this.#unsent.push(news);
    else this.#options.losses.dropped(this.name, 1, 'too many stalls are waiting for the database');
    if (this.#unsent.length === 1) void this.#poller.soon();
  }

  get #standing(): InstanceStanding {
    const streams = Object.fromEntries([...this.#stalled].map(({ id, stalledNow }) => [id, stalledNow]));
    return { streams, moved: this.#options.moved() };
  }

  async #exchange(): Promise<number> {
    let ours = this.#unsent.splice(0);
    try {
      ours = await this.#database.transaction((query) => this.#handOver(query, ours));
    } catch (error) {
      this.#others = [];
      throw error;
    } finally {
      this.#tell(ours);
    }
    return SHARE_MS;
  }

  /** Returns the news that this instance has to tell. */
  async #handOver(query: Query, news: readonly News[]): Promise<News[]> {
    const { instance } = this.#options;
    if (this.#isClosed) await query('delete from tailspan_notifiers where instance = $1', [instance]);
    else await query(REPORT, [instance, this.#receivers, sqlJson(this.#standing)]);
    const peers = await query<{ instance: string; standing: InstanceStanding }>(PEERS, [this.#receivers]);
    this.#others = peers.filter((peer) => peer.instance !== instance).map(({ standing }) => standing);
    if ((peers[0]?.instance ?? instance) === instance)
      return [...(await query<{ news: News }>(TAKE, [this.#receivers])).map((row) => row.news), ...news];
    if (news.length > 0) await query(PUT, [this.#receivers, sqlJson(news)]);
    return [];
  }

  #tell(allNews: readonly News[]): void {
    const { notifiers } = this.#options;
    for (const news of allNews) {
      if ('atFallback' in news) {
        for (const notifier of notifiers) notifier.noteFallback(news.atFallback);
        continue;
      }
      const stream = this.#streams.get(news.stall.id) ?? { upstream: news.soFar.upstream, stalledNow: [] };
      this.#streams.set(news.stall.id, stream);
      for (const notifier of notifiers) notifier.onStall(news.stall, stream, news.soFar);
    }
    const standings = [this.#standing, ...this.#others];
    for (const [id, stream] of this.#streams) {
      const stalledNow = standings.find(({ streams }) => id in streams)?.streams[id];
      if (stalledNow !== undefined) {
        stream.stalledNow = stalledNow;
        continue;
      }
      this.#streams.delete(id);
      for (const notifier of notifiers) notifier.forget(stream);
    }
  }
}
