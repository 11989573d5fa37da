import { DEFAULT_BUDGET } from '../../core/budget.ts';
import type { Clock } from '../../core/clock.ts';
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
import { AttemptCounts } from './attempt-counts.ts';
import { type Labels, type MetricFamily, NO_LABELS } from './families.ts';
import type { HistogramSeries, SampleTrace } from './histogram.ts';
import { LabelSets } from './label-sets.ts';
import { type ProxyState, registerLiveMetrics } from './live-metrics.ts';
import { type Scrape, type ScrapeWishes, scrapeOf } from './scrape.ts';
import { type CountedMetrics, MetricStore } from './store.ts';

export interface MetricsOptions extends ProxyState {
  clock: Clock;
  /** Metrics also go out over OTLP, which needs exponential buckets as native histograms do. */
  pushed: boolean;
  /** Whether the call's span is exported. An exemplar must lead to a trace that exists. */
  isTraced(request: WatchedRequest): boolean;
}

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
  readonly #options: MetricsOptions;
  readonly #store: MetricStore;
  readonly #metrics: CountedMetrics;
  readonly #attempts: AttemptCounts;
  readonly #labelSets: LabelSets;
  readonly #loopLag: HistogramSeries | undefined;
  /** Calls that have had their first token, until their record. */
  readonly #streaming = new WeakMap<WatchedRequest, { labels: Labels; gaps: HistogramSeries | undefined }>();

  constructor(options: MetricsOptions) {
    const { limits, metrics } = options.settings();
    this.#options = options;
    this.#store = new MetricStore(metrics.omit, metrics.native || options.pushed);
    this.#metrics = this.#store.counted;
    this.#attempts = new AttemptCounts(this.#metrics.attempts);
    this.#labelSets = new LabelSets(limits);
    this.#loopLag = this.#metrics.loopLag?.series(NO_LABELS);
    registerLiveMetrics(this.#store, options);
    this.declareSeries();
  }

  /** Creates at 0 each counter that alerts depend on, so that `increase()` sees its first step. */
  declareSeries(): void {
    const { budgets, upstreams } = this.#options.settings();
    const { stalls, hedgesSkipped, upstreamRequests, upstreamUnanswered } = this.#metrics;
    for (const budget of [...budgets, DEFAULT_BUDGET]) {
      for (const kind of STALL_KINDS) stalls?.add(0, NO_LABELS, budget.name, kind);
      for (const reason of HEDGE_SKIP_REASONS) hedgesSkipped?.add(0, NO_LABELS, budget.name, reason);
      for (const objective of budget.objectives) {
        for (const result of ['within', 'over'] as const) this.#countSample(budget, objective, result, 0);
      }
    }
    for (const { name, furtherUrls } of upstreams) {
      for (const outcome of OUTCOMES) upstreamRequests?.add(0, NO_LABELS, name, outcome);
      upstreamUnanswered?.add(0, NO_LABELS, name);
      if (furtherUrls.length === 0) this.#attempts.declare(name, '');
    }
    for (const { upstream, replica } of this.#options.replicas()) this.#attempts.declare(upstream, replica);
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
    this.#streaming.set(request, { labels, gaps: this.#metrics.gap?.series(labels) });
    this.#observe('firstToken', labels, firstTokenMs, this.#traceOf(request));
    // Under `hedge` the objective also judges when the app got the token, which only the record tells.
    if (request.budget.hedge === undefined) this.#judge('firstToken', request.budget, firstTokenMs);
  }

  onGap(request: WatchedRequest, gapMs: number): void {
    this.#streaming.get(request)?.gaps?.observe(gapMs / 1000);
  }

  onStall({ budget, kind }: StallRecord, request: WatchedRequest): void {
    this.#metrics.stalls?.add(1, NO_LABELS, budget, kind);
    this.#metrics.modelStalls?.add(
      1,
      this.#labelSets.forCall(request, budget, request.api !== 'other'),
      kind,
    );
  }

  onHedgeSkipped({ budget }: WatchedRequest, reason: HedgeSkipReason): void {
    this.#metrics.hedgesSkipped?.add(1, NO_LABELS, budget.name, reason);
  }

  onRecord(record: RequestRecord, request: WatchedRequest): void {
    const { outcome, status, upstream } = record;
    const proven = record.api !== 'other' && (record.stalls.length > 0 || (status !== null && status < 300));
    const labels =
      this.#streaming.get(request)?.labels ?? this.#labelSets.forCall(record, record.budget, proven);
    const hadToken = this.#streaming.delete(request);
    this.#metrics.requests?.add(1, labels, outcome);
    if (record.api === 'other') return;
    if (upstream !== null) {
      this.#metrics.upstreamRequests?.add(1, NO_LABELS, upstream, outcome);
      if (isUnanswered(record)) this.#metrics.upstreamUnanswered?.add(1, NO_LABELS, upstream);
      this.#attempts.count(upstream, record);
    }
    if (record.timed !== false) this.#observeTimes(record, labels, request, hadToken);
    for (const [type, field] of TOKEN_FIELDS) {
      const count = record[field];
      if (count === null) continue;
      this.#metrics.tokens?.add(count, labels, type, record.tokenSource ?? 'reported');
      if (field === 'inputTokens' || field === 'outputTokens')
        this.#metrics[field]?.series(labels).observe(count);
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
    this.#metrics.stage?.series(this.#labelSets.forStage(stage, app, budget.name)).observe(totalMs / 1000);
    this.#judge('total', budget, totalMs);
  }

  #observeTimes(record: RequestRecord, labels: Labels, request: WatchedRequest, hadToken: boolean): void {
    const { flushMs, lastTokenMs, tokensPerSecond } = record;
    const { budget } = request;
    const trace = this.#traceOf(request);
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
      this.#metrics.timePerToken?.series(labels).observe(1 / tokensPerSecond, trace);
    }
    if (flushMs !== null && lastTokenMs !== null) {
      this.#metrics.flushDelay?.series(labels).observe((flushMs - lastTokenMs) / 1000, trace);
    }
  }

  #observe(measure: Measure, labels: Labels, sampleMs: number | null, trace: SampleTrace | null): void {
    if (sampleMs !== null) this.#metrics[measure]?.series(labels).observe(sampleMs / 1000, trace);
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
    this.#metrics.objectiveSamples?.add(amount, NO_LABELS, budget.name, measure, QUANTILES[quantile], result);
  }

  #traceOf(request: WatchedRequest): SampleTrace | null {
    if (!this.#options.isTraced(request)) return null;
    return { traceId: request.traceId, atEpochMs: this.#options.clock.epochMs() };
  }
}
