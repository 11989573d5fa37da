// Prometheus's text format and OpenMetrics, written a piece at a time.
import type { MetricFamily } from './families.ts';
import type { Labels } from './histogram.ts';

/** Well under a millisecond of work. */
const PIECE_CHARACTERS = 64 * 1024;

export async function* textPieces(
  families: AsyncIterable<MetricFamily>,
  openMetrics: boolean,
): AsyncGenerator<string> {
  let piece = '';
  for await (const family of families) {
    for (const text of familyTexts(family, openMetrics)) {
      piece += text;
      if (piece.length < PIECE_CHARACTERS) continue;
      yield piece;
      piece = '';
    }
  }
  yield openMetrics ? `${piece}# EOF\n` : piece;
}

/** The header, and then one text for each point. */
function* familyTexts(family: MetricFamily, openMetrics: boolean): Generator<string> {
  const { name, help, type } = family;
  const title = openMetrics && type === 'counter' ? name.replace(/_total$/, '') : name;
  yield `# HELP ${title} ${help}\n# TYPE ${title} ${type}\n`;
  if (family.type !== 'histogram') {
    for (const { labels, value } of family.points) yield `${name}${braced(labelText(labels))} ${value}\n`;
    return;
  }
  const boundTexts = [...family.bounds, '+Inf'].map((bound) => `le="${bound}"} `);
  for (const { labels, counts, exemplars, sum } of family.points) {
    const pairs = labelText(labels);
    const start = `${name}_bucket{${pairs}${pairs && ','}`;
    let text = '';
    let count = 0;
    for (let index = 0; index < counts.length; index++) {
      count += counts[index] ?? 0;
      const exemplar = openMetrics ? exemplars[index] : undefined;
      const end = exemplar
        ? ` # {trace_id="${exemplar.traceId}"} ${exemplar.value} ${(exemplar.atEpochMs / 1000).toFixed(3)}\n`
        : '\n';
      text += start + boundTexts[index] + count + end;
    }
    yield `${text}${name}_sum${braced(pairs)} ${sum}\n${name}_count${braced(pairs)} ${count}\n`;
  }
}

const braced = (pairs: string): string => pairs && `{${pairs}}`;

function labelText(labels: Labels): string {
  return Object.entries(labels)
    .map(([name, value]) => `${name}="${String(value).replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n')}"`)
    .join(',');
}
