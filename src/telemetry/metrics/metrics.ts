import { DEFAULT_BUDGET } from '../../core/budget.ts';
import type { Clock } from '../../core/clock.ts';
import { extended } from '../../core/extended.ts';
import { METRICS, type MetricDefinition } from '../../core/metrics.ts';
import {
  OUTCOMES,
  type RequestRecord,
  STALL_KINDS,
  type StageRecord,
  type StallRecord,
} from '../../core/record.ts';
import {
  figureLimit,
  isUnanswered,
  type RequestMeasure,
  sampleOf,
  standingOf,
  taskSampleOf,
  taskStandingOf,
} from '../../core/samples.ts';
import { type Budget, type Measure, type Objective, QUANTILES } from '../../core/settings.ts';
import { HEDGE_SKIP_REASONS, type HedgeSkipReason, type Sink, type WatchedRequest } from '../../core/sink.ts';
import type { Task } from '../../core/task.ts';
import { providerOf } from '../conventions.ts';
import { attemptsOf, possibleAttempts, replicaWaitsOf } from './attempts.ts';
import type { MetricFamily } from './families.ts';
import type { HistogramSeries, Labels, SampleTrace } from './histogram.ts';
import { LabelSets } from './label-sets.ts';
import { type ProxyState, registerLiveMetrics } from './live-metrics.ts';
import { type Scrape, type ScrapeWishes, scrapeOf } from './scrape.ts';
import { MetricStore } from './store.ts';

export interface MetricsOptions extends ProxyState {
  clock: Clock;
  /** Metrics also go out over OTLP, which needs exponential buckets as native histograms do. */
  pushed: boolean;
}

/** Replicas that have gone keep their series for a while, so that their last counts are scraped. */
const MAX_FORMER_REPLICAS = 100;
const AT_END: readonly RequestMeasure[] = ['queue', 'firstContent', 'maxGap', 'total'];
const WITHOUT_A_TOKEN: readonly RequestMeasure[] = ['firstToken', ...AT_END];
const TOKEN_FIELDS = [
  ['input', 'inputTokens'],
  ['output', 'outputTokens'],
  ['cached', 'cachedTokens'],
  ['reasoning', 'reasoningTokens'],
] as const;

export class MetricsSink implements Sink {
  readonly name = 'metrics';
  /** Who served the first timed call of each label set. Only pushed metrics carry it. */
  readonly providers = new Map<Labels, string>();
  readonly #options: MetricsOptions;
  readonly #store: MetricStore;
  readonly #labelSets: LabelSets;
  readonly #loopLag: HistogramSeries | undefined;
  /** The replicas that may have series, in the order in which they were last listed. */
  readonly #replicaKeys = new Set<string>();
  /** The store knows a histogram's series by its object of labels. */
  readonly #replicaLabels = new Map<string, Labels>();
  /** Calls that have had their first token, until their record. */
  readonly #streaming = new WeakMap<WatchedRequest, { labels: Labels; gaps: HistogramSeries | undefined }>();

  constructor(options: MetricsOptions) {
    const { limits, metrics } = options.settings();
    this.#options = options;
    this.#store = new MetricStore(metrics.omit, metrics.native || options.pushed);
    this.#labelSets = new LabelSets(limits);
    this.#loopLag = this.#store.series(METRICS.loopLag, {});
    registerLiveMetrics(this.#store, options);
    this.declareSeries();
  }

  /** Creates at 0 each counter that alerts depend on, so that `increase()` sees its first step. */
  declareSeries(): void {
    const { budgets, upstreams } = this.#options.settings();
    const declare = (counter: MetricDefinition, labels: Labels): void =>
      this.#store.count(counter, labels, 0);
    for (const budget of [...budgets, DEFAULT_BUDGET]) {
      for (const kind of STALL_KINDS) declare(METRICS.stalls, { budget: budget.name, kind });
      for (const reason of HEDGE_SKIP_REASONS)
        declare(METRICS.hedgesSkipped, { budget: budget.name, reason });
      for (const objective of budget.objectives) {
        for (const result of ['within', 'over'] as const) this.#countSample(budget, objective, result, 0);
      }
    }
    const attempts = this.#options
      .replicas()
      .flatMap(({ upstream, replica }) => possibleAttempts(upstream, replica));
    for (const { name: upstream } of upstreams) {
      for (const outcome of OUTCOMES) declare(METRICS.upstreamRequests, { upstream, outcome });
      declare(METRICS.upstreamUnanswered, { upstream });
      if (!attempts.some((labels) => labels.upstream === upstream))
        attempts.push(...possibleAttempts(upstream, ''));
    }
    for (const attempt of attempts) declare(METRICS.attempts, attempt);
    this.#forgetFormerReplicas();
  }

  #forgetFormerReplicas(): void {
    const keys = this.#replicaKeys;
    const listed = this.#options.replicas().map(({ upstream, replica }) => `${upstream} ${replica}`);
    for (const key of listed) keys.delete(key);
    for (const key of [...keys].slice(0, -MAX_FORMER_REPLICAS)) keys.delete(key);
    for (const key of listed) keys.add(key);
    for (const key of this.#replicaLabels.keys()) if (!keys.has(key)) this.#replicaLabels.delete(key);
    void this.#store.forget(
      'replica',
      ({ upstream, replica }) => !replica || keys.has(`${upstream} ${replica}`),
    );
  }

  collect(): AsyncIterable<MetricFamily> {
    return this.#store.collect();
  }

  scrape(wishes: ScrapeWishes): Scrape {
    const { settings, clock } = this.#options;
    return scrapeOf(this.collect(), wishes, settings().metrics.native, clock.epochMs());
  }

  onLag(lagMs: number): void {
    this.#loopLag?.observe(lagMs / 1000);
  }

  onFirstToken(request: WatchedRequest, firstTokenMs: number): void {
    const labels = this.#labelSets.forCall(request, request.budget.name, true);
    this.#noteProvider(labels, request);
    this.#streaming.set(request, { labels, gaps: this.#store.series(METRICS.gap, labels) });
    this.#observe('firstToken', labels, firstTokenMs, this.#traceOf(request));
    // Under `hedge` the objective also judges when the app got the token, which only the record tells.
    if (request.budget.hedge === undefined) this.#judge('firstToken', request.budget, firstTokenMs);
  }

  onGap(request: WatchedRequest, gapMs: number): void {
    this.#streaming.get(request)?.gaps?.observe(gapMs / 1000);
  }

  onStall({ budget, kind }: StallRecord, request: WatchedRequest): void {
    const labels = this.#labelSets.forCall(request, budget, request.api !== 'other');
    this.#store.count(METRICS.stalls, { budget, kind });
    this.#store.count(METRICS.modelStalls, extended(labels, { kind }));
  }

  onHedgeSkipped({ budget }: WatchedRequest, reason: HedgeSkipReason): void {
    this.#store.count(METRICS.hedgesSkipped, { budget: budget.name, reason });
  }

  onRecord(record: RequestRecord, request: WatchedRequest): void {
    const { outcome, status, upstream } = record;
    const proven = record.api !== 'other' && (record.stalls.length > 0 || (status !== null && status < 300));
    const labels =
      this.#streaming.get(request)?.labels ?? this.#labelSets.forCall(record, record.budget, proven);
    const hadToken = this.#streaming.delete(request);
    this.#store.count(METRICS.requests, extended(labels, { outcome }));
    if (record.api === 'other') return;
    if (upstream !== null) {
      this.#store.count(METRICS.upstreamRequests, { upstream, outcome });
      if (isUnanswered(record)) this.#store.count(METRICS.upstreamUnanswered, { upstream });
      for (const attempt of attemptsOf(upstream, record)) this.#store.count(METRICS.attempts, attempt);
      for (const [replica, waitMs] of replicaWaitsOf(record)) this.#observeReplica(upstream, replica, waitMs);
    }
    if (record.timed !== false) this.#observeTimes(record, labels, request, hadToken);
    if (record.promptChange)
      this.#store.count(METRICS.promptChanges, extended(labels, { part: record.promptChange }));
    for (const [type, field] of TOKEN_FIELDS) {
      const count = record[field];
      if (count === null) continue;
      this.#store.count(
        METRICS.tokens,
        extended(labels, { type, source: record.tokenSource ?? 'reported' }),
        count,
      );
      if (field === 'inputTokens' || field === 'outputTokens')
        this.#store.series(METRICS[field], labels)?.observe(count);
    }
  }

  onTask(task: Task, budget: Budget): void {
    const labels = this.#labelSets.forCall(task, budget.name, task.ok || task.stalled);
    this.#observe('task', labels, taskSampleOf(task, figureLimit(budget, 'task')), null);
    for (const objective of budget.objectives) {
      if (objective.measure === 'task') this.#countSample(budget, objective, taskStandingOf(task, objective));
    }
  }

  onStage({ stage, app, totalMs }: StageRecord, budget: Budget): void {
    this.#store
      .series(METRICS.stage, this.#labelSets.forStage(stage, app, budget.name))
      ?.observe(totalMs / 1000);
    this.#judge('total', budget, totalMs);
  }

  #observeTimes(record: RequestRecord, labels: Labels, request: WatchedRequest, hadToken: boolean): void {
    const { flushMs, lastTokenMs, tokensPerSecond } = record;
    const { budget } = request;
    const trace = this.#traceOf(request);
    this.#noteProvider(labels, request);
    for (const measure of hadToken ? AT_END : WITHOUT_A_TOKEN) {
      this.#observe(measure, labels, sampleOf(record, measure, figureLimit(budget, measure)), trace);
    }
    for (const objective of budget.objectives) {
      const { measure } = objective;
      if (measure === 'task' || (measure === 'firstToken' && hadToken && budget.hedge === undefined))
        continue;
      this.#countSample(budget, objective, standingOf(record, objective));
    }
    if (tokensPerSecond && sampleOf(record, 'total', figureLimit(budget, 'total')) !== null) {
      this.#store.series(METRICS.timePerToken, labels)?.observe(1 / tokensPerSecond, trace);
    }
    if (flushMs !== null && lastTokenMs !== null) {
      this.#store.series(METRICS.flushDelay, labels)?.observe((flushMs - lastTokenMs) / 1000, trace);
    }
  }

  #observeReplica(upstream: string, replica: string, waitMs: number): void {
    const key = `${upstream} ${replica}`;
    const labels = this.#replicaLabels.get(key) ?? { upstream, replica };
    this.#replicaLabels.set(key, labels);
    this.#store.series(METRICS.replicaFirstToken, labels)?.observe(waitMs / 1000);
  }

  #observe(measure: Measure, labels: Labels, sampleMs: number | null, trace: SampleTrace | null): void {
    if (sampleMs !== null) this.#store.series(METRICS[measure], labels)?.observe(sampleMs / 1000, trace);
  }

  /** Judges a time that was measured whole, so that no rule for failures applies. */
  #judge(measure: Measure, budget: Budget, sampleMs: number): void {
    for (const objective of budget.objectives) {
      if (objective.measure === measure)
        this.#countSample(budget, objective, sampleMs > objective.limitMs ? 'over' : 'within');
    }
  }

  #countSample(
    budget: Budget,
    { measure, quantile }: Objective,
    result: 'within' | 'over' | null,
    amount = 1,
  ): void {
    if (result === null) return;
    const labels = { budget: budget.name, measure, percentile: QUANTILES[quantile], result };
    this.#store.count(METRICS.objectiveSamples, labels, amount);
  }

  #noteProvider(labels: Labels, { origin, api }: WatchedRequest): void {
    if (this.providers.has(labels)) return;
    this.providers.set(labels, providerOf(origin ? new URL(origin).hostname : '', api));
  }

  /** An exemplar must lead to a span that is exported. */
  #traceOf(request: WatchedRequest): SampleTrace | null {
    if (!request.span?.sampled) return null;
    return { traceId: request.traceId, atEpochMs: this.#options.clock.epochMs() };
  }
}
