// The most that the proxy may cost. A ratio is to the bare pipe in the same run.
export const LIMITS = {
  tokenDelay: { title: 'p99 delay of a token beside agents', most: 1.2, unit: '×' },
  event: { title: 'CPU for a streamed event', most: 1.6, unit: '×' },
  request: { title: 'CPU for a short request', most: 3.2, unit: '×' },
  agentRequest: { title: 'CPU for an agent request', most: 4, unit: '×' },
  agentRound: { title: 'Most CPU in one round under agents', most: 80, unit: 'ms' },
  openStream: { title: 'Memory for an open stream, at 4,000', most: 32, unit: 'KB' },
  slot: { title: 'A slot through the database, at p50', most: 5, unit: 'ms' },
};

/** Prints each result against its limit, and says whether all are within theirs. */
export function printVerdicts(results) {
  if (results.length > 0) console.log('\nAgainst the limits');
  const isWithin = ({ limit, value }) => value <= limit.most;
  for (const result of results) {
    const { limit, value, load } = result;
    const title = load ? `${limit.title} (${load})` : limit.title;
    const figures = `${value.toFixed(2).padStart(7)} ${limit.unit.padEnd(4)}at most ${limit.most}`;
    console.log(`  ${title.padEnd(48)}${figures.padEnd(26)}${isWithin(result) ? 'ok' : 'OVER'}`);
  }
  return results.every(isWithin);
}
