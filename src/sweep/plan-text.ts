// What a sweep announces before it sends anything.
import { counted, formatCount, formatDuration, formatRoughly } from '../core/format.ts';
import { printable } from '../core/text.ts';
import { type Cost, MAX_CELL_REQUESTS, type Plan, sentAt } from './plan.ts';
import { addressOf, type Endpoint } from './requests.ts';

export function planText(plan: Plan, cost: Cost, endpoint: Endpoint & { keyText: string }): string {
  const { models, shapes, levels, own } = plan;
  const lines = [
    `Sweep of ${addressOf(endpoint)} with ${endpoint.keyText}`,
    `  models       ${models.join(', ')}`,
    `  shapes       ${shapes.map(({ name }) => name).join(', ')}`,
    plan.load === 'rate'
      ? `  rate         ${levels.join(', ')} a second, with at most ${formatCount(plan.maxInFlight)} open`
      : `  concurrency  ${levels.join(', ')}`,
  ];
  if (own !== null) {
    const source = `from your file${own.column === null ? '' : `, column "${own.column}"`}`;
    const size = `of about ${formatRoughly(own.tokens)} tokens on average`;
    lines.push(`  prompts      ${formatCount(own.prompts.length)} ${source}, ${size}`);
  }
  return `${[...lines, ...costLines(plan, cost)].map(printable).join('\n')}\n`;
}

function costLines(plan: Plan, cost: Cost): string[] {
  const { models, shapes, levels, durationMs, own } = plan;
  const { requests, measured, chained, inputTokens, outputTokens } = cost;
  const cellCount = models.length * shapes.length * levels.length;
  const cells = counted(cellCount, 'cell');
  if (requests === null || measured === null || inputTokens === null || outputTokens === null) {
    const input = own?.tokens ?? Math.max(...shapes.map((shape) => shape.inputTokens));
    const output = Math.max(...shapes.map((shape) => shape.outputTokens));
    return [
      `It will send as many requests as the server answers in ${cells} of ${formatDuration(durationMs)}, at most ${formatCount(MAX_CELL_REQUESTS)} a cell, and ${formatCount(chained)} in chains.`,
      `The cost depends on the server's speed: a request has up to about ${formatRoughly(input)} input and ${formatCount(output)} output tokens.`,
    ];
  }
  const arrivalsMs = levels.reduce((sum, rate) => sum + (1000 * (sentAt(plan, rate) ?? 0)) / rate, 0);
  return [
    `It will send ${formatCount(requests)} requests: ${formatCount(measured)} measured in ${cells}, ${formatCount(chained)} in chains, ${formatCount(requests - measured - chained)} to warm up and cool down.`,
    `That is about ${formatRoughly(inputTokens)} input tokens and up to ${formatCount(outputTokens)} output tokens.`,
    ...(plan.load === 'rate'
      ? [`The cells take at least ${formatDuration(models.length * shapes.length * arrivalsMs)}.`]
      : []),
  ];
}
