import type { JSX } from 'preact';
import { counted, formatDuration } from '../../core/format.ts';
import type { RequestMeasure } from '../../core/samples.ts';
import type { Curves, ModelTail, Tails } from '../views.ts';
import { type PageAddress, spanOf } from './address.ts';
import { Chart, type ChartLine } from './chart.tsx';
import type { ChartLimit, PlotMarks } from './plot.ts';
import { formatName, MEASURE_NAMES } from './words.ts';

interface ChartedModel {
  row: ModelTail;
  /** Its place in `tails.models`. */
  rank: number;
  label: string;
  /** -1 if it has no line. */
  slot: number;
}

interface TailChartsProps {
  tails: Tails;
  measure: RequestMeasure;
  models: readonly ChartedModel[];
  address: PageAddress;
}

export function TailCharts({ tails, measure, models, address }: TailChartsProps): JSX.Element {
  const { cdf, trend, latestJudged } = tails;
  const { choices } = address;
  const charted = models.filter(({ slot }) => slot >= 0);
  // No failure may hide for want of a line.
  const failing = models.filter(({ row }) => row.failed > 0);
  const hasChosen = charted.some(({ row }) => row.model === choices.model);
  const drawn = charted.map(({ row }) => row).filter(({ figures }) => figures !== null);
  // A logarithmic axis has no place for these, which are what a proxy without a queue has.
  const isInstant = drawn.every(({ figures }) => (figures?.max ?? 0) < 1);
  const noSamples =
    drawn.length === 0
      ? `No request here has a sample of “${MEASURE_NAMES[measure]}”.`
      : isInstant
        ? 'Every sample is under 1 ms.'
        : 'Too few requests have finished.';
  const unfinished = drawn.reduce((sum, row) => sum + row.unfinished, 0);
  const isCut = drawn.some(({ figures }) => (figures?.n ?? 0) > (latestJudged ?? Infinity));
  const linesOf = (ys: Curves['ys'], of = charted): ChartLine[] =>
    of.map(({ row, rank, label, slot }) => ({
      label,
      slot,
      dimmed: hasChosen && row.model !== choices.model,
      ys: ys[rank] ?? [],
      counts: trend.counts[rank] ?? [],
    }));
  const list =
    (outcome: string, of = charted) =>
    (line: number, span: PlotMarks['span']) => {
      const [since, until] =
        span?.map((epochMs) => new Date(epochMs).toISOString().replace('.000', '')) ?? [];
      address.listSlowest({ model: of[line]?.row.model ?? '', outcome, since, until });
    };
  const overTime = { x: trend.x, stepMs: trend.stepMs, chosen: spanOf(choices) };
  const step = formatDuration(trend.stepMs);
  return (
    <div class="charts">
      <Chart
        kind="p95"
        title="p95 over time"
        note={`for each ${step}`}
        emptyNote={noSamples}
        {...overTime}
        lines={isInstant ? [] : linesOf(trend.ys)}
        limits={limitsOf(drawn, 'p95')}
        onPick={list('')}
      />
      <Chart
        kind="failed"
        title="Failures"
        note={`in each ${step}`}
        emptyNote="None of these models' requests failed."
        {...overTime}
        lines={linesOf(trend.failed, failing)}
        limits={[]}
        onPick={list('failed', failing)}
      />
      <Chart
        kind="cdf"
        title="Latency CDF"
        note={isCut ? `of the latest ${latestJudged}, as in the verdict` : 'the share within a time'}
        emptyNote={noSamples}
        x={cdf.x}
        stepMs={0}
        chosen={null}
        lines={isInstant ? [] : linesOf(cdf.ys)}
        limits={limitsOf(drawn, null)}
        onPick={list('')}
      />
      {unfinished > 0 && (
        <p class="note unfinished">
          {counted(unfinished, 'request')} stalled and never finished. A verdict and the CDF take such a
          request as over any limit, and a percentile at the time that it had waited.
        </p>
      )}
    </div>
  );
}

/** The objectives of these rows, each once. A chart of one quantile has no use for those on another. */
function limitsOf(rows: readonly ModelTail[], only: 'p95' | null): ChartLimit[] {
  const limits = new Map<string, { ms: number; budgets: Set<string> }>();
  for (const { budget, objectives } of rows) {
    for (const { quantile, limitMs: ms } of objectives) {
      if (only !== null && quantile !== only) continue;
      const name = `${quantile} ${formatDuration(ms)}`;
      limits.set(name, {
        ms,
        budgets: (limits.get(name)?.budgets ?? new Set<string>()).add(formatName(budget)),
      });
    }
  }
  return [...limits].map(([name, { ms, budgets }]) => ({
    label: `${[...budgets].sort().join(', ')}: ${name}`,
    ms,
  }));
}
