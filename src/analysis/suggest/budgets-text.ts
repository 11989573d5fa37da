// Writes the suggested budgets as YAML, with the reasons as comments.

import { counted, formatCount, formatRange, listed } from '../../core/format.ts';
import { printable } from '../../core/text.ts';
import { paragraph } from '../documents/text.ts';
import { ENOUGH_SAMPLES } from '../statistics.ts';
import { hedgeAdviceOf } from './hedge-replay.ts';
import { ceilingsOf, objectivesOf, type SuggestedSetting } from './limits.ts';
import { MIN_USUAL_CALLS, type Workload, type Workloads } from './workloads.ts';

const MAX_BUDGETS = 50;
const MAX_MODELS_NAMED = 5;
const MAX_NAME_LENGTH = 48;

export function budgetsText({ workloads, incidents, thinModels }: Workloads): string {
  const shown = workloads.slice(0, MAX_BUDGETS);
  const calls = workloads.flatMap((workload) => workload.calls);
  const times = Float64Array.from(calls.flatMap(({ at }) => at ?? [])).sort();
  const span = times.length > 0 ? ` ${formatRange(times[0] ?? 0, times.at(-1) ?? 0)}` : '';
  const thin = thinModels.slice(0, MAX_MODELS_NAMED).map((model) => model ?? '(none)');
  const opening = [
    `Suggested from ${counted(calls.length, 'request')}${span}.`,
    'The limits come from the usual calls, without those that failed, stalled, hung or met an incident. The counts are of all calls. ' +
      'Lower a ceiling that is longer than your users would wait.',
    ...incidents.map(
      ({ fromEpochMs, toEpochMs }) => `Left out: an incident ${formatRange(fromEpochMs, toEpochMs)}.`,
    ),
    thin.length > 0 &&
      `No budget, for want of ${MIN_USUAL_CALLS} usual calls: ${listed([...thin, thinModels.length > thin.length && `${thinModels.length - thin.length} more`])}.`,
    workloads.length > shown.length &&
      `Only the busiest ${MAX_BUDGETS} of ${workloads.length} budgets are given. Choose others with --model or --app.`,
  ];
  const names = new Set(['default']);
  // The first match wins, so a `?` must not take the calls of a model whose name is written in full.
  const isLoose = ({ model }: Workload): number => Number(globFor(model).includes('?'));
  shown.sort((a, b) => isLoose(a) - isLoose(b));
  const budgets = shown.map((workload) => budgetLines(workload, uniqueName(workload, names)).join('\n'));
  const comments = opening.filter((text) => text !== false).map((text) => comment(text, ''));
  return `${[...comments, 'budgets:', budgets.join('\n\n')].join('\n')}\n`;
}

function budgetLines(workload: Workload, name: string): string[] {
  const { model, app, calls, usual } = workload;
  const ceilings = ceilingsOf(workload);
  const hedge = hedgeAdviceOf(calls, ceilings.gapMs);
  const match = [...(app === undefined ? [] : [`app: ${globFor(app)}`]), `model: ${globFor(model)}`];
  const rough = usual.length < ENOUGH_SAMPLES.p99 ? ' That is few, so the limits are rough.' : '';
  return [
    comment(
      `${counted(calls.length, 'request')}, of which ${formatCount(usual.length)} were usual.${rough}`,
      '  ',
    ),
    `  - name: ${JSON.stringify(name)}`,
    `    match: { ${match.join(', ')} }`,
    ...mappingLines('stall', ceilings.settings),
    ...mappingLines('p95', objectivesOf(workload)),
    comment(hedge.reason, '    '),
    ...(hedge.value === null ? [] : [`    hedge: ${hedge.value}`]),
  ];
}

function mappingLines(title: string, settings: readonly SuggestedSetting[]): string[] {
  const width = Math.max(...settings.map(({ key, value }) => key.length + value.length + 2));
  return [
    `    ${title}:`,
    ...settings.map(({ key, value, reason }) => `      ${`${key}: ${value}`.padEnd(width)} # ${reason}`),
  ];
}

function comment(text: string, indent: string): string {
  return paragraph(text, `${indent}# `, `${indent}# `);
}

/** A glob has no escapes, so `?` stands for each character that it cannot hold. `$${` is the config's own `${`. */
function globFor(name: string | null): string {
  const glob = printable(name ?? '').replace(/^\s|\s$|[*\ufffd\ufeff\ufffe\uffff]/g, '?');
  return JSON.stringify(glob.replaceAll('${', () => '$${'));
}

/** A budget's name is a metric label, so it is kept short and plain. A model's path or ARN ends with what matters. */
function uniqueName({ app, model }: Workload, taken: Set<string>): string {
  const parts = [app === undefined ? null : (app ?? 'no-app'), model?.split('/').at(-1) ?? 'no-model'];
  const plain = parts
    .filter(Boolean)
    .join('-')
    .replace(/[^\p{L}\p{N}.]+/gu, '-');
  const base = [...plain].slice(0, MAX_NAME_LENGTH).join('').replace(/^-|-$/g, '') || 'budget';
  let name = base;
  for (let repeat = 2; taken.has(name); repeat++) name = `${base}-${repeat}`;
  taken.add(name);
  return name;
}
