import type { Clock } from '../core/clock.ts';
import type { OpenRecord } from '../core/record.ts';
import type { Settings } from '../core/settings.ts';
import type { WatchedRequest } from '../core/sink.ts';
import type { ReadonlyTransientSet } from '../core/transient-set.ts';
import type { LogSource } from '../log/source.ts';
import type { Scrape, ScrapeWishes } from '../telemetry/metrics/scrape.ts';

/** What a database shows of the instances that share it. */
export interface OtherInstances {
  source: LogSource;
  stalledStreams(): Promise<OpenRecord[]>;
}

export interface AdminDeps {
  clock: Clock;
  token: string | null;
  isReady(): boolean;
  settings(): Settings;
  proxyUrl(): string;
  /** Oldest first. */
  openRequests: ReadonlyTransientSet<WatchedRequest>;
  others?: OtherInstances;
  scrape(wishes: ScrapeWishes): Scrape;
}
