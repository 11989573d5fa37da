// What a sweep announces before it sends anything.
import { formatDuration } from '../../core/format.ts';
import { printable } from '../../core/text.ts';
import { type Cost, MAX_CELL_REQUESTS, type Plan, sentAt } from './plan.ts';
import { addressOf, type Endpoint } from './requests.ts';
import { formatCount as count } from './wording.ts';

const roughly = (value: number): string => count(Number(value.toPrecision(2)));

export function planText(
  plan: Plan,
  cost: Omit<Cost, 'work'>,
  endpoint: Endpoint & { keyText: string },
): string {
  const { models, shapes, levels } = plan;
  const lines = [
    `Sweep of ${addressOf(endpoint)} with ${endpoint.keyText}`,
    `  models       ${models.join(', ')}`,
    `  shapes       ${shapes.map(({ name }) => name).join(', ')}`,
    plan.load === 'rate'
      ? `  rate         ${levels.join(', ')} a second, with at most ${count(plan.maxInFlight)} open`
      : `  concurrency  ${levels.join(', ')}`,
    ...promptLines(plan),
    ...costLines(plan, cost),
  ];
  return `${lines.map(printable).join('\n')}\n`;
}

function promptLines({ own }: Plan): string[] {
  if (own === null) return [];
  const column = own.column === null ? '' : `, column "${own.column}"`;
  return [
    `  prompts      ${count(own.prompts.length)} from your file${column}, of about ${roughly(own.tokens)} tokens on average`,
  ];
}

function costLines(plan: Plan, cost: Omit<Cost, 'work'>): string[] {
  const { models, shapes, levels, durationMs, own } = plan;
  const { requests, measured, chained, inputTokens, outputTokens } = cost;
  const cellCount = models.length * shapes.length * levels.length;
  const cells = `${cellCount} ${cellCount === 1 ? 'cell' : 'cells'}`;
  if (requests === null || measured === null || inputTokens === null || outputTokens === null) {
    const input = own?.tokens ?? Math.max(...shapes.map((shape) => shape.inputTokens));
    const output = Math.max(...shapes.map((shape) => shape.outputTokens));
    return [
      `It will send as many requests as the server answers in ${cells} of ${formatDuration(durationMs)}, at most ${count(MAX_CELL_REQUESTS)} a cell, and ${count(chained)} in chains.`,
      `The cost depends on the server's speed: a request has up to about ${roughly(input)} input and ${count(output)} output tokens.`,
    ];
  }
  const arrivalsMs = levels.reduce((sum, rate) => sum + (1000 * (sentAt(plan, rate) ?? 0)) / rate, 0);
  return [
    `It will send ${count(requests)} requests: ${count(measured)} measured in ${cells}, ${count(chained)} in chains, ${count(requests - measured - chained)} to warm up and cool down.`,
    `That is about ${roughly(inputTokens)} input tokens and up to ${count(outputTokens)} output tokens.`,
    ...(plan.load === 'rate'
      ? [`The cells take at least ${formatDuration(models.length * shapes.length * arrivalsMs)}.`]
      : []),
  ];
}
