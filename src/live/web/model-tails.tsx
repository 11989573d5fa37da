import type { JSX } from 'preact';
import { useRef } from 'preact/hooks';
import { MIN_VERDICT_SAMPLES } from '../../analysis/verdicts.ts';
import { formatCount, formatDuration } from '../../core/format.ts';
import type { RequestMeasure } from '../../core/samples.ts';
import { type Curves, type ModelTail, type RangeName, type Tails, tailKey } from '../views.ts';
import type { PageAddress } from './address.ts';
import { usePoll } from './api.ts';
import { Badge, Name } from './badge.tsx';
import { Chart, type ChartLimit, Swatch } from './chart.tsx';
import { Panel, Tabs } from './panel.tsx';
import { Budgets, Gauge, ShareBadge, VerdictBadge } from './verdicts.tsx';
import { formatName, formatTime, MEASURE_NAMES } from './words.ts';

const TABS: readonly RequestMeasure[] = ['total', 'firstToken', 'firstContent', 'maxGap', 'queue'];
const RANGE_POLL_MS = 5000;

const FIGURES: Record<string, (row: ModelTail) => string> = {
  Requests: (row) => formatCount(row.requests),
  Failed: (row) => formatCount(row.failed),
  Stalled: (row) => formatCount(row.stalled),
  p50: (row) => formatDuration(row.figures?.p50 ?? null),
  p95: (row) => formatDuration(row.figures?.p95 ?? null),
  p99: (row) => formatDuration(row.figures?.p99 ?? null),
};

export function ModelTails({
  range,
  address,
}: {
  range: RangeName | null;
  address: PageAddress;
}): JSX.Element {
  const measure = TABS.find((tab) => tab === address.choices.measure) ?? 'total';
  const options = range ? { fromLog: true, everyMs: RANGE_POLL_MS } : {};
  const polled = usePoll<Tails>('tails', { measure, range: range ?? '' }, options);
  const tails = polled.data;
  const slots = useRef(new Map<string, number>());
  // The tabs stay as they were while another one loads.
  const last = useRef(tails);
  last.current = tails ?? last.current;
  const judgesContent = last.current?.verdicts.some((verdict) => verdict.measure === 'firstContent');
  const tabName = (tab: RequestMeasure): JSX.Element => (
    <>
      {MEASURE_NAMES[tab]}
      {last.current?.measuresOver.includes(tab) && (
        <i class="over" title="A model is over its objective" aria-hidden="true" />
      )}
    </>
  );
  const heading = (
    <>
      {tails && <Coverage tails={tails} range={range} />}
      <Tabs
        label="Measure"
        values={TABS.filter((tab) => tab !== 'firstContent' || judgesContent || tab === measure)}
        chosen={measure}
        nameOf={tabName}
        onChoose={(tab) => address.choose({ measure: tab === 'total' ? '' : tab })}
      />
    </>
  );
  return (
    <Panel id="tails-title" title="Tails by model" heading={heading} polled={polled} fromLog={range !== null}>
      {tails?.models.length ? (
        <Figures tails={tails} measure={measure} slots={slots.current} />
      ) : (
        <p class="empty">
          {range ? `The log has no model call in the last ${range}.` : 'No model call has finished yet.'}
        </p>
      )}
      {tails && <Budgets tails={tails} />}
    </Panel>
  );
}

function Coverage({ tails, range }: { tails: Tails; range: RangeName | null }): JSX.Element | null {
  const { window, reading } = tails;
  if (window === null) return null;
  return (
    <>
      <p>
        {range ? `Requests of the last ${range}` : 'Latest requests'} ({formatCount(window.requests)}),{' '}
        {formatTime(window.fromEpochMs)} to {formatTime(window.toEpochMs)}
        {reading && `, read at ${formatTime(reading.atEpochMs)}`}
      </p>
      {reading?.cutShort && <Badge tone="warn">only the latest part: tailspan report reads it all</Badge>}
    </>
  );
}

/** A line keeps its slot for as long as it is drawn, and gets it back later unless another has taken it. */
function assignSlots(slots: Map<string, number>, keys: readonly string[]): void {
  for (const key of keys.filter((wanted) => !slots.has(wanted))) {
    const taken = keys.map((other) => slots.get(other));
    const slot = keys.findIndex((_, candidate) => !taken.includes(candidate));
    for (const [other, its] of slots) if (its === slot) slots.delete(other);
    slots.set(key, slot);
  }
}

interface FiguresProps {
  tails: Tails;
  measure: RequestMeasure;
  slots: Map<string, number>;
}

function Figures({
  tails: { models, modelsLeftOut, cdf, trend },
  measure,
  slots,
}: FiguresProps): JSX.Element {
  // By name, so that rows stay put when one model overtakes another.
  const rows = models
    .map((row, rank) => {
      const ambiguous = models.some((other) => other !== row && other.model === row.model);
      const suffix = ambiguous ? ` (${formatName(row.budget)})` : '';
      return { row, rank, key: tailKey(row), suffix, label: formatName(row.model) + suffix };
    })
    .sort((a, b) => a.label.localeCompare(b.label));
  const charted = rows.filter(({ rank }) => rank < cdf.ys.length);
  assignSlots(
    slots,
    charted.map(({ key }) => key),
  );
  const lines = charted.map(({ key, label }) => ({ label, slot: slots.get(key) ?? 0 }));
  const drawn = charted.map(({ row }) => row).filter(({ figures }) => figures !== null);
  // A logarithmic axis has no place for these, which are what a proxy without a queue has.
  const isInstant = drawn.every(({ figures }) => (figures?.max ?? 0) < 1);
  const inRowOrder = ({ x, ys }: Curves): Curves => ({
    x,
    ys: isInstant ? [] : charted.map(({ rank }) => ys[rank] ?? []),
  });
  const noSamples =
    drawn.length > 0
      ? 'Every sample is under 1 ms.'
      : `No request here has a sample of “${MEASURE_NAMES[measure]}”.`;
  return (
    <>
      <table class="tails" aria-label="Tails by model">
        <thead>
          <tr>
            <th class="model">Model</th>
            {Object.keys(FIGURES).map((title) => (
              <th key={title} class="number">
                {title}
              </th>
            ))}
            <th class="bar">Against the budget</th>
            <th class="state">Verdict</th>
          </tr>
        </thead>
        <tbody>
          {rows.map(({ row, rank, key, suffix }) => (
            <ModelRow
              key={key}
              row={row}
              suffix={suffix}
              slot={rank < lines.length ? slots.get(key) : undefined}
            />
          ))}
        </tbody>
      </table>
      {modelsLeftOut > 0 && (
        <p class="left-out">
          Models left out: {formatCount(modelsLeftOut)}. Those over an objective come first.
        </p>
      )}
      <div class="charts">
        <Chart
          kind="cdf"
          title="Latency CDF"
          note="the share of requests within a time"
          emptyNote={noSamples}
          lines={lines}
          limits={limitsOf(drawn, null)}
          curves={inRowOrder(cdf)}
        />
        <Chart
          kind="trend"
          title="p95 over time"
          note={`of the latest ${trend.leastSamples} samples, or of ${formatDuration(trend.stepMs)} if that holds more`}
          emptyNote={isInstant ? noSamples : `A line starts at ${MIN_VERDICT_SAMPLES} samples.`}
          lines={lines}
          limits={limitsOf(drawn, 'p95')}
          curves={inRowOrder(trend)}
        />
      </div>
    </>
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

function ModelRow({ row, suffix, slot }: { row: ModelTail; suffix: string; slot?: number }): JSX.Element {
  const { verdict, sharesOver } = row;
  return (
    <tr>
      <th scope="row" class="model">
        <Swatch slot={slot ?? -1} />
        <Name name={row.model} />
        {suffix}
      </th>
      {Object.entries(FIGURES).map(([title, figure]) => (
        <td key={title} class="number" data-title={title}>
          {figure(row)}
        </td>
      ))}
      <td class="bar">
        {verdict && verdict.n > 0 && <Gauge verdict={verdict} samples={row.figures?.n ?? 0} />}
      </td>
      <td class="state">
        <span class="badges">
          {verdict && <VerdictBadge verdict={verdict} />}
          {sharesOver.map((over) => (
            <ShareBadge key={over.measure} verdict={over} />
          ))}
          {verdict === null && sharesOver.length === 0 && <span class="note">no objective</span>}
        </span>
      </td>
    </tr>
  );
}
