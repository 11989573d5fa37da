import type { Clock } from '../core/clock.ts';
import type { Settings } from '../core/settings.ts';
import type { WatchedRequest } from '../core/sink.ts';
import type { ReadonlyTransientSet } from '../core/transient-set.ts';
import type { Scrape, ScrapeWishes } from '../telemetry/metrics/scrape.ts';

export interface AdminDeps {
  clock: Clock;
  token: string | null;
  isReady(): boolean;
  settings(): Settings;
  proxyUrl(): string;
  /** Oldest first. */
  openRequests: ReadonlyTransientSet<WatchedRequest>;
  scrape(wishes: ScrapeWishes): Scrape;
}
