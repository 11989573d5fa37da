// The alert rules. docs/alerts.md has a runbook section for each.
import { LAST_PUSH, METRICS, PROCESS_METRICS } from '../src/core/metrics.ts';
import { MIN_CACHED_TOKENS } from '../src/core/prompt-cache.ts';
import type { Outcome } from '../src/core/record.ts';
import { QUANTILES } from '../src/core/settings.ts';
import { OVERVIEW_UID, STALLS_UID } from './frame.ts';
import { isYoung, MODEL, OBJECTIVE, outcomeIn, proxies, series } from './promql.ts';

type Severity = 'warning' | 'critical';
interface AlertRule {
  name: string;
  severity: Severity;
  /** Lines of one expression. */
  expr: string[];
  for?: string;
  summary: string;
  /** A path in Grafana. */
  dashboard?: string;
}

/** The report calls a verdict on fewer samples thin; no alert judges on fewer either. */
const MIN_SAMPLES = 20;
const ALLOWANCE = 'objective:tailspan_allowance:ratio';
const SHARE = '{{ $value | humanizePercentage }}';
const COUNT = '{{ $value | printf "%.0f" }}';

const increaseBy = (labels: string, selector: string, window: string): string =>
  `sum by (${labels}) (increase(${selector}[${window}]))`;

const ifLabel = (label: string, text: string): string => `{{ if $labels.${label} }}${text}{{ end }}`;

/** A time in a link: so many minutes after the alert was evaluated. Opened next morning, it still shows the trouble. */
const minutesOn = (minutes: number): string =>
  `{{ query "vector(1000 * time() + ${minutes * 60_000})" | first | value | printf "%.0f" }}`;
const chosen = (variable: string, label = variable): string =>
  `&var-${variable}={{ $labels.${label} | urlquery }}`;

/** It ends now, since its tiles would be empty at a time that is still to come. */
const OVERVIEW = `/d/${OVERVIEW_UID}?from=${minutesOn(-60)}&to=now`;
const UPSTREAM_DASHBOARD = OVERVIEW + chosen('upstream');

/** Each part speaks only where those before it are silent, so one stall makes one alert, with as many names as are known. */
function streamStalled(): AlertRule {
  const ofYoung = (counter: string): string => `  (${counter} > 0 and on (job, instance) (${isYoung(300)}))`;
  const orRisen = (counter: string): string => `  or round(increase(${counter}[5m])) > 0`;
  const named = METRICS.modelStalls.name;
  const where =
    ifLabel(MODEL, ` of model {{ $labels.${MODEL} }}`) +
    ifLabel('upstream', ' on upstream {{ $labels.upstream }}');
  const variables =
    ifLabel('budget', chosen('budget')) +
    ifLabel('upstream', chosen('upstream')) +
    // A span keeps the name of a model that the metrics call "other".
    ifLabel(MODEL, `{{ if ne $labels.${MODEL} "other" }}${chosen('model', MODEL)}{{ end }}`);
  return {
    name: 'TailspanStreamStalled',
    severity: 'warning',
    expr: [
      `sum by (job, budget, kind, upstream, ${MODEL}) (`,
      '  # All stalls of a young process are recent, even those before its first scrape.',
      ofYoung(named),
      '  # So are those of a series that was born after a scrape within the window.',
      `  or (${named} unless ${named} offset 5m`,
      `    and count_over_time(${named}[5m])`,
      `      < on (job, instance) group_left () max by (job, instance) (count_over_time(${proxies()}[5m])))`,
      orRisen(named),
      ')',
      '# This counter names no model, but is born at 0 and so misses nothing.',
      'or on (job, budget, kind) sum by (job, budget, kind) (',
      ofYoung(METRICS.stalls.name),
      orRisen(METRICS.stalls.name),
      ')',
      '# A stream that stays stalled keeps the alert firing.',
      `or on (job, kind) sum by (job, kind) (${METRICS.stalledStreams.name}) > 0`,
    ],
    summary: `{{ if $labels.budget }}${COUNT} {{ $labels.kind }} stall(s)${where} in budget {{ $labels.budget }} in the last 5m{{ else }}${COUNT} open stream(s) still in a {{ $labels.kind }} stall{{ end }}`,
    dashboard: `/d/${STALLS_UID}?from=${minutesOn(-15)}&to=${minutesOn(5)}${variables}`,
  };
}

const samplesIn = (window: string): string => `objective:tailspan_samples:increase${window}`;
const overIn = (window: string): string => `objective:tailspan_samples_over:increase${window}`;

/** The long window shows that it matters, and the short one that it is still going on. */
function burn(name: string, severity: Severity, factor: number, long: string, short: string): AlertRule {
  const burning = (window: string): string =>
    `${overIn(window)} / ${samplesIn(window)} > ${factor} * ${ALLOWANCE}`;
  const allowed = `${samplesIn(long)} * ${ALLOWANCE}`;
  return {
    name,
    severity,
    expr: [
      burning(long),
      `and ${burning(short)}`,
      '# Enough samples, and three standard deviations more of them over than chance would give.',
      `and ${samplesIn(long)} >= ${MIN_SAMPLES}`,
      `and ${overIn(long)} >= 5`,
      `and ${overIn(long)} > ${allowed}`,
      `  + 3 * sqrt(${allowed} * (1 - ${ALLOWANCE}))`,
    ],
    for: '2m',
    summary: `${SHARE} of {{ $labels.measure }} samples in budget {{ $labels.budget }} were over the {{ $labels.percentile }} objective in the last ${long}, more than ${factor} times its allowance`,
    dashboard: OVERVIEW + chosen('budget') + chosen('percentile'),
  };
}

const endedAs = (...outcomes: Outcome[]): string =>
  series(METRICS.upstreamRequests.name, outcomeIn(...outcomes));

/** Any of `counters` may fire it. A least count beside the share, so that one failure on a quiet night wakes nobody. */
function failing(
  counters: string[],
  share: number,
  count: number,
  what: string,
): Omit<AlertRule, 'name' | 'severity'> {
  const calls = (selector: string): string => increaseBy('job, upstream', selector, '10m');
  return {
    expr: counters.flatMap((counter, index) => [
      `${index === 0 ? '' : 'or '}(${calls(counter)} >= ${count})`,
      `/ ${calls(METRICS.upstreamRequests.name)} > ${share}`,
    ]),
    for: '2m',
    summary: `${SHARE} of calls to upstream {{ $labels.upstream }} ${what} in the last 10m`,
    dashboard: UPSTREAM_DASHBOARD,
  };
}

/** Estimated counts say nothing of the cache, so traffic without usage is never judged. */
function cachedShareDropped(): AlertRule {
  const names = `job, upstream, ${MODEL}, app`;
  const [now, before] = ['[15m]', '[6h] offset 15m'];
  const gain = (selector: string, range: string): string =>
    `sum by (${names}) (increase(${selector}${range}))`;
  const tokens = (type: string, range: string): string =>
    gain(series(METRICS.tokens.name, `type="${type}"`, 'source="reported"'), range);
  const calls = (range: string): string => gain(series(METRICS.requests.name, 'outcome="ok"'), range);
  return {
    name: 'TailspanCachedShareDropped',
    severity: 'warning',
    expr: [
      '# Some providers give no count for a miss, so a new process may have no series of cached tokens.',
      `(${tokens('cached', now)}`,
      `  or 0 * ${tokens('input', now)})`,
      `/ ${tokens('input', now)}`,
      `< 0.5 * (${tokens('cached', before)}`,
      `  / ${tokens('input', before)} >= 0.4)`,
      '# Enough calls at both times, with prompts long enough to be cached.',
      `and ${calls(now)} >= 50`,
      `and ${calls(before)} >= 50`,
      `and ${tokens('input', now)}`,
      `  >= ${MIN_CACHED_TOKENS} * ${calls(now)}`,
    ],
    for: '10m',
    summary: `${SHARE} of the input of model {{ $labels.${MODEL} }}${ifLabel('app', ' for app {{ $labels.app }}')} came from the cache in the last 15m, under half of its share in the 6h before`,
    dashboard: UPSTREAM_DASHBOARD + chosen('model', MODEL),
  };
}

/** When each pushing proxy was last heard from, for those that fell silent without an orderly exit. */
const SILENT = `(0 < last_over_time(${LAST_PUSH.name}[1h]) < time() - 180)`;

const ALERTS: AlertRule[] = [
  streamStalled(),
  burn('TailspanObjectiveFastBurn', 'critical', 5, '15m', '5m'),
  burn('TailspanObjectiveSlowBurn', 'warning', 1.25, '1h', '15m'),
  {
    name: 'TailspanUpstreamErrors',
    severity: 'critical',
    // The second counter adds what the provider refuses as wrong, such as every call with a revoked key.
    ...failing(
      [METRICS.upstreamUnanswered.name, endedAs('upstream_error', 'unreachable')],
      0.05,
      5,
      'got an error or no reply',
    ),
    // A call that hangs is counted only when it is given up on, so the outage is already that old.
    for: '30s',
  },
  {
    name: 'TailspanStreamsTruncated',
    severity: 'warning',
    ...failing([endedAs('truncated')], 0.01, 3, 'were cut short'),
  },
  {
    name: 'TailspanRequestsRejected',
    severity: 'critical',
    ...failing([endedAs('rejected')], 0.01, 3, "were turned away by tailspan's queue"),
  },
  {
    name: 'TailspanQueueSaturated',
    severity: 'warning',
    expr: [`sum by (job, upstream) (${METRICS.queueDepth.name}) > 0`],
    for: '10m',
    summary: `${COUNT} request(s) are waiting for upstream {{ $labels.upstream }} in tailspan's queue, which has not been seen empty for 10m`,
    dashboard: UPSTREAM_DASHBOARD,
  },
  {
    name: 'TailspanReplicaResting',
    severity: 'warning',
    expr: [`max by (job, upstream, replica) (${METRICS.replicaResting.name}) > 0`],
    for: '2m',
    summary:
      'Replica {{ $labels.replica }} of upstream {{ $labels.upstream }} has been resting for 2m; others carry its load',
    dashboard: UPSTREAM_DASHBOARD,
  },
  {
    name: 'TailspanFallbackInUse',
    severity: 'warning',
    expr: [
      `max by (job, upstream) (min by (job, instance, upstream) (${series(METRICS.replicaResting.name, 'replica!="fallback"')})) > 0`,
      '# With no traffic, nothing tests an upstream, and it would rest for ever.',
      `and ${increaseBy('job, upstream', series(METRICS.attempts.name, 'replica="fallback"'), '5m')} > 0`,
    ],
    summary: 'Upstream {{ $labels.upstream }} keeps failing, so its traffic has moved to the fallback',
    dashboard: UPSTREAM_DASHBOARD,
  },
  {
    name: 'TailspanHedgeLimitExhausted',
    severity: 'warning',
    expr: [
      `round(${increaseBy('job, budget', series(METRICS.hedgesSkipped.name, 'reason="limit"'), '10m')}) >= 5`,
    ],
    for: '2m',
    summary: `${COUNT} request(s) in budget {{ $labels.budget }} got no second attempt in the last 10m, because its hedge limit was used up`,
    dashboard: OVERVIEW + chosen('budget'),
  },
  cachedShareDropped(),
  {
    name: 'TailspanTelemetryDropped',
    severity: 'warning',
    // Longer than the window, so that one lost batch while a collector restarts stays quiet.
    expr: [`${increaseBy('job, sink', METRICS.dropped.name, '5m')} > 0`],
    for: '6m',
    summary: `The {{ $labels.sink }} sink keeps dropping telemetry: about ${COUNT} item(s) in the last 5m`,
  },
  {
    name: 'TailspanProxyDown',
    severity: 'critical',
    expr: [
      'up{job="tailspan"} == 0',
      '# Under any other job name, a target is known by the metrics it served.',
      `or (up == 0 and on (job, instance) last_over_time(${proxies()}[1d]))`,
    ],
    for: '2m',
    summary: 'Proxy {{ $labels.instance }} has not answered a scrape for 2m',
  },
  {
    name: 'TailspanProxySilent',
    severity: 'critical',
    expr: [
      SILENT,
      '# A restarted proxy is a new instance, so the alert ends once as many have started as fell silent.',
      `unless on (job) count by (job) ${SILENT} <= count by (job) (`,
      `  last_over_time(${PROCESS_METRICS.startTime}[1h]) > on (job) group_left () min by (job) ${SILENT})`,
    ],
    for: '2m',
    summary: 'Proxy {{ $labels.instance }} has pushed no metrics for 5m, and did not exit in order',
  },
  {
    name: 'TailspanProxiesGone',
    severity: 'critical',
    expr: [
      `count by (job) (last_over_time(${proxies()}[1h]))`,
      `unless on (job) ${proxies()}`,
      '# A target that is still listed is down, not gone.',
      `unless on (job) (up and on (job, instance) last_over_time(${proxies()}[1h]))`,
    ],
    for: '2m',
    summary: `Job {{ $labels.job }} has had no proxy to scrape for 2m; it had ${COUNT} in the last 1h`,
  },
];

/** The share of samples that each objective allows over its limit: 0.05 for a p95. */
function allowance(): string {
  return Object.values(QUANTILES)
    .map((quantile) => {
      const objectives = series(METRICS.objective.name, `percentile="${quantile}"`);
      return `${(1 - quantile).toFixed(2)} * group by (${OBJECTIVE}) (${objectives})`;
    })
    .join('\nor ');
}

function recordingRules(): { record: string; expr: string }[] {
  const samples = METRICS.objectiveSamples.name;
  return [
    { record: ALLOWANCE, expr: allowance() },
    ...['5m', '15m', '1h'].flatMap((window) => [
      { record: samplesIn(window), expr: increaseBy(OBJECTIVE, samples, window) },
      { record: overIn(window), expr: increaseBy(OBJECTIVE, series(samples, 'result="over"'), window) },
    ]),
  ];
}

/** The content of a Prometheus rule file. One group, so that alerts read this round's recorded values. */
export function ruleFile(): object {
  const alerts = ALERTS.map(({ name, severity, expr, summary, dashboard, ...rest }) => ({
    alert: name,
    expr: expr.join('\n'),
    for: rest.for,
    labels: { severity },
    annotations: {
      summary,
      // The link is a whole URL where Prometheus has an external label "grafana", and else a path.
      dashboard: `{{ $externalLabels.grafana }}${dashboard ?? OVERVIEW}`,
      runbook: `docs/alerts.md#${name.toLowerCase()}`,
    },
  }));
  return { groups: [{ name: 'tailspan', rules: [...recordingRules(), ...alerts] }] };
}
