import type { JSX } from 'preact';
import { counted, formatDuration } from '../../core/format.ts';
import type { ModelTail, Steps } from '../views.ts';
import { measureOf, type PageAddress, spanOf } from './address.ts';
import { Chart, type ChartLine } from './chart.tsx';
import type { ChartLimit } from './plot.ts';
import { formatName, MEASURE_NAMES } from './words.ts';

/** A model that has no line has slot -1. */
export type ChartedModel = ModelTail & ChartLine;

export function TailCharts(props: {
  steps: Steps;
  models: ChartedModel[];
  address: PageAddress;
}): JSX.Element {
  const { steps, models, address } = props;
  const drawn = models.filter(({ slot, figures }) => slot >= 0 && figures !== null);
  // No failure may hide for want of a line.
  const failing = models.filter(({ failed }) => failed > 0);
  // A logarithmic axis has no place for these, which are what a proxy without a queue has.
  const isInstant = drawn.every(({ figures }) => (figures?.max ?? 0) < 1);
  const noSamples =
    drawn.length === 0
      ? `No request here has a sample of “${MEASURE_NAMES[measureOf(address.choices)]}”.`
      : isInstant
        ? 'Every sample is under 1 ms.'
        : 'Too few requests have finished.';
  const unfinished = drawn.reduce((sum, row) => sum + row.unfinished, 0);
  const list = (outcome: string, row: ModelTail | undefined, span: number[]): void => {
    const [since, until] = span.map((epochMs) => new Date(epochMs).toISOString().replace('.000', ''));
    address.listSlowest({ model: row?.model ?? '', outcome, since, until });
  };
  const overTime = { ...steps, chosen: spanOf(address.choices) };
  return (
    <div class="charts">
      <Chart
        kind="p95"
        emptyNote={noSamples}
        {...overTime}
        lines={isInstant ? [] : drawn}
        limits={limitsOf(drawn)}
        onPick={(line, span) => list('', drawn[line], span)}
      />
      <Chart
        kind="failed"
        emptyNote="None of these models' requests failed."
        {...overTime}
        lines={failing}
        limits={[]}
        onPick={(line, span) => list('failed', failing[line], span)}
      />
      {unfinished > 0 && (
        <p class="note">
          {counted(unfinished, 'request')} stalled and never finished. A verdict takes such a request as over
          any limit, and a percentile at the time that it had waited.
        </p>
      )}
    </div>
  );
}

/** Each objective once, with the budgets that have it. */
function limitsOf(rows: readonly ModelTail[]): ChartLimit[] {
  return [...new Set(rows.flatMap(({ p95LimitMs }) => p95LimitMs ?? []))].map((ms) => {
    const budgets = new Set(
      rows.filter((row) => row.p95LimitMs === ms).map(({ budget }) => formatName(budget)),
    );
    return { label: `${[...budgets].sort().join(', ')}: p95 ${formatDuration(ms)}`, ms };
  });
}
