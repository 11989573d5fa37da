import type { JSX } from 'preact';
import { useRef } from 'preact/hooks';
import { formatCount, formatDuration } from '../../core/format.ts';
import type { RequestMeasure } from '../../core/samples.ts';
import { MAX_LINES, type ModelTail, type RangeName, type Tails, tailKey } from '../views.ts';
import { MEASURE_TABS, measureOf, type PageAddress } from './address.ts';
import type { Polled } from './api.ts';
import { Badge, Name } from './badge.tsx';
import { Swatch } from './chart.tsx';
import { Panel, Tabs } from './panel.tsx';
import { endsSelection } from './request-table.tsx';
import { type ChartedModel, TailCharts } from './tail-charts.tsx';
import { Budgets, Gauge, ModelVerdicts } from './verdicts.tsx';
import { formatName, formatTime, MEASURE_NAMES } from './words.ts';

const FIGURES: Record<string, (row: ModelTail) => string> = {
  Requests: (row) => formatCount(row.requests),
  Failed: (row) => formatCount(row.failed),
  Stalled: (row) => formatCount(row.stalled),
  p50: (row) => formatDuration(row.figures?.p50 ?? null),
  p95: (row) => formatDuration(row.figures?.p95 ?? null),
  p99: (row) => formatDuration(row.figures?.p99 ?? null),
};

interface ModelTailsProps {
  polled: Polled<Tails>;
  range: RangeName | null;
  address: PageAddress;
}

export function ModelTails({ polled, range, address }: ModelTailsProps): JSX.Element {
  const measure = measureOf(address.choices);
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
        values={MEASURE_TABS.filter((tab) => tab !== 'firstContent' || judgesContent || tab === measure)}
        chosen={measure}
        nameOf={tabName}
        onChoose={(tab) => address.choose({ measure: tab === 'total' ? '' : tab })}
      />
    </>
  );
  return (
    <Panel id="tails-title" title="Tails by model" heading={heading} polled={polled} fromLog={range !== null}>
      {tails?.models.length ? (
        <Figures tails={tails} slots={slots.current} address={address} />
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

function Figures(props: { tails: Tails; slots: Map<string, number>; address: PageAddress }): JSX.Element {
  const { tails, slots, address } = props;
  const { models, modelsLeftOut } = tails;
  const isChosen = ({ model }: ModelTail): boolean => model === address.choices.model;
  const withLines = models.toSorted((a, b) => Number(isChosen(b)) - Number(isChosen(a))).slice(0, MAX_LINES);
  assignSlots(slots, withLines.map(tailKey));
  // By name, so that rows stay put when one model overtakes another.
  const rows = models
    .map((row): ChartedModel => {
      const ambiguous = models.some((other) => other !== row && other.model === row.model);
      const label = formatName(row.model) + (ambiguous ? ` (${formatName(row.budget)})` : '');
      const slot = withLines.includes(row) ? (slots.get(tailKey(row)) ?? 0) : -1;
      return { ...row, label, slot, dimmed: models.some(isChosen) && !isChosen(row) };
    })
    .sort((a, b) => a.label.localeCompare(b.label));
  const choose = (event: MouseEvent, { model }: ModelTail): unknown =>
    endsSelection(event) || address.listSlowest({ model: model ?? '' });
  return (
    <>
      <TailCharts steps={tails.steps} models={rows} address={address} />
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
          {rows.map((row) => (
            <tr key={tailKey(row)} aria-current={isChosen(row)} onClick={(event) => choose(event, row)}>
              <th scope="row" class="model">
                {row.slot >= 0 && <Swatch slot={row.slot} />}
                <button type="button" class="link" title="List its slowest requests">
                  <Name name={row.label} />
                </button>
              </th>
              {Object.entries(FIGURES).map(([title, figure]) => (
                <td key={title} class="number" data-title={title}>
                  {figure(row)}
                </td>
              ))}
              <td class="bar">
                <Gauge row={row} />
              </td>
              <td class="state">
                <ModelVerdicts row={row} />
              </td>
            </tr>
          ))}
        </tbody>
      </table>
      {modelsLeftOut > 0 && (
        <p class="more">
          Models left out: {formatCount(modelsLeftOut)}. The worst are shown, and the list's filter has the
          rest.
        </p>
      )}
    </>
  );
}
