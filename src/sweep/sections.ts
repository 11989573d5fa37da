// What a sweep's result says, as tables and sentences that the terminal and the page both show.

import {
  type Bullet,
  left,
  right,
  type Section,
  type Table,
  type TableColumn,
} from '../analysis/documents/document.ts';
import { formatPercentile } from '../analysis/statistics.ts';
import { counted, formatCount, formatShare } from '../core/format.ts';
import { PERCENTILES, type Quantile } from '../core/settings.ts';
import { type Cell, type ChainResult, failedCount, levelOf } from './cell.ts';
import { notesOf } from './notes.ts';
import {
  type CellSeries,
  capacityOf,
  failsTooOften,
  fallsBehind,
  levelsThatMeet,
  type Play,
  type SloResult,
} from './playbook.ts';
import type { Recommendation } from './recommendation.ts';
import { CELL_MEASURES, type CellMeasure, type Slo, sloName } from './slo.ts';
import type { SweepResult } from './sweeper.ts';
import { failureList, formatRate, levelName, marked, troubleAt } from './wording.ts';

/** Only the failures could give way in a narrow table, and they must be read whole. */
const UNCUT = Number.POSITIVE_INFINITY;

/** Only the first column of a measure carries its name, and `short` may stand for that. */
const percentileColumns = (name: string, quantiles: readonly Quantile[], short = name): TableColumn[] =>
  quantiles.map((quantile, index) => ({
    title: index === 0 ? `${short} ${quantile}` : quantile,
    fullTitle: `${name} ${quantile}`,
  }));

export function recommendationSection({ text, reason, config }: Recommendation): Section {
  const bullets: Bullet[] = [{ text: `${text} ${reason}` }];
  if (config !== null) {
    const wait = config.maxQueueWaitMs === null ? [] : [`maxQueueWait: ${config.maxQueueWaitMs}ms`];
    bullets.push({
      text: "For this upstream's config:",
      code: [`maxConcurrent: ${config.maxConcurrent}`, ...wait],
    });
  }
  return { title: 'Recommendation', bullets };
}

export function detailSections(result: SweepResult): Section[] {
  const series = new Map<string, CellSeries>();
  for (const cell of result.cells) {
    const title = `${cell.model}, ${cell.shape}`;
    const earlier = series.get(title);
    series.set(title, earlier ? [...earlier, cell] : [cell]);
  }
  return [
    ...[...series].flatMap(([title, cells]) => {
      const play = result.playbook.find(({ model, shape }) => title === `${model}, ${shape}`);
      const whole = cells.filter((cell) => !cell.partial);
      return [
        { title, table: loadTable(cells) },
        ...(cells.some(({ engine }) => engine) ? [engineSection(title, cells)] : []),
        {
          title: `${title}: times`,
          table: timeTable(cells, play?.slos ?? []),
          bullets: play && playBullets(play, whole),
        },
      ];
    }),
    chainSection(result.chains),
    { title: 'Notes', bullets: notesOf(result).map((text) => ({ text })) },
  ];
}

function levelTable(cells: CellSeries, columns: TableColumn[], row: (cell: Cell) => string[]): Table {
  return {
    columns: [{ title: cells[0].rate === null ? 'at once' : 'rate' }, ...columns],
    rows: cells.map((cell) => [String(levelOf(cell)), ...row(cell)]),
    alarming: cells.map(failsTooOften),
    maxWidth: UNCUT,
  };
}

function loadTable(cells: CellSeries): Table {
  const open = cells[0].rate === null ? [] : ['most open'];
  const columns = right('ok', 'req/s', 'goodput', 'tok/s', ...open, 'prompt tokens', 'reply tokens');
  return levelTable(cells, [...columns, left('failed')], (cell) => {
    const { estimated, meanInput, meanOutput } = cell.tokens;
    const ifEstimated = (figure: string): string => (estimated && figure !== '-' ? `~${figure}` : figure);
    return [
      `${cell.outcomes.ok ?? 0}/${cell.requests}`,
      marked(formatRate(cell.requestsPerSecond), cell),
      marked(formatRate(cell.goodput), cell),
      marked(ifEstimated(formatRate(cell.outputTokensPerSecond)), cell),
      ...open.map(() => String(cell.maxInFlight)),
      ...[meanInput, meanOutput].map((mean) => ifEstimated(formatCount(mean))),
      failureList(cell) || '-',
    ];
  });
}

function engineSection(title: string, cells: CellSeries): Section {
  const table = levelTable(cells, right('batch size', "server's queue", 'KV cache'), ({ engine }) => [
    formatRate(engine?.running ?? null),
    formatRate(engine?.waiting ?? null),
    formatShare(engine?.kvCache ?? null),
  ]);
  return { title: `${title}: the server's gauges (medians)`, table };
}

/** The p95 of every measure that an SLO limits is shown. */
function timeTable(cells: CellSeries, slos: readonly Slo[]): Table {
  const ifLimited = (measure: CellMeasure): Quantile[] =>
    slos.some((slo) => slo.measure === measure) ? ['p95'] : [];
  const shown: [CellMeasure, string, readonly Quantile[]][] = [
    ['firstToken', CELL_MEASURES.firstToken, PERCENTILES],
    ['firstContent', CELL_MEASURES.firstContent, ifLimited('firstContent')],
    ['total', CELL_MEASURES.total, PERCENTILES],
    ['timePerToken', 'token', ['p50', ...ifLimited('timePerToken')]],
    ['maxGap', 'gap', ['p95']],
  ];
  const columns = shown.flatMap(([measure, title, quantiles]) =>
    percentileColumns(CELL_MEASURES[measure], quantiles, title),
  );
  return levelTable(cells, columns, (cell) =>
    shown.flatMap(([measure, , quantiles]) =>
      quantiles.map((quantile) => {
        const figure = marked(formatPercentile(cell.measures[measure], quantile), cell);
        return measure === 'timePerToken' && cell.tokens.estimated && figure !== '-' ? `~${figure}` : figure;
      }),
    ),
  );
}

/** Findings only: the advice is the recommendation's. */
export function playBullets({ slos, saturatesAt, fallsBehindAt }: Play, levels: readonly Cell[]): Bullet[] {
  const texts = slos.map((slo) => {
    const met = levelsThatMeet(levels, [slo]);
    const [highest, next] = [met.at(-1), levels[met.length]];
    const holds = highest ? `holds up to ${levelName(highest)}` : 'is not met';
    const limit = next
      ? `; at ${levelName(next)}, ${troubleAt(next, [slo])}`
      : ', the highest level measured';
    const caveat = met.some(fallsBehind) ? ' Where replies fall behind, a longer run would miss it.' : '';
    return `A ${sloName(slo)} ${holds}${limit}.${caveat}${fleetSentence(slo, levels)}`;
  });
  return [
    ...(saturatesAt === null ? [] : [`Throughput stops growing at ${saturatesAt} at once.`]),
    ...(fallsBehindAt === null ? [] : [`Replies fall behind the requests at ${fallsBehindAt} a second.`]),
    ...texts,
  ].map((text) => ({ text }));
}

function fleetSentence(slo: SloResult, levels: readonly Cell[]): string {
  if (slo.replicas === undefined) return '';
  if (slo.replicas === null) return ' No level shows how many replicas the demand takes.';
  const each = `${formatRate(capacityOf(levels, slo))} requests a second each`;
  return ` The demand takes ${counted(slo.replicas, 'replica')}, at ${each}, with none to spare.`;
}

function chainSection(chains: readonly ChainResult[]): Section {
  const firstToken = PERCENTILES.slice(0, 2);
  return {
    title: `Chains of ${chains[0]?.steps} calls`,
    table: {
      columns: [
        left('model'),
        ...right('completed'),
        ...percentileColumns('first token', firstToken),
        ...percentileColumns('task', PERCENTILES),
        left('failed'),
      ],
      rows: chains.map((chain) => [
        chain.model,
        `${chain.completed}/${chain.chains}`,
        ...firstToken.map((quantile) => marked(formatPercentile(chain.measures.firstToken, quantile), chain)),
        ...PERCENTILES.map((quantile) => marked(formatPercentile(chain.measures.task, quantile), chain)),
        failureList(chain) || '-',
      ]),
      alarming: chains.map((chain) => failedCount(chain) > 0),
      maxWidth: UNCUT,
    },
  };
}
