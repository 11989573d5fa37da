import { renderChart } from './chart.ts';
import type { Bullet, Section, Table } from './document.ts';
import { escapeHtml, htmlNote, STYLE } from './markup.ts';

/** One file that loads nothing and runs nothing. */
export function renderHtml(title: string, sections: readonly Section[]): string {
  return `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>${escapeHtml(title)}</title>
<style>${STYLE}</style>
</head>
<body>
<h1>${escapeHtml(title)}</h1>
${sections.flatMap(htmlSection).join('\n')}
</body>
</html>
`;
}

function htmlSection({ title, charts = [], table, bullets = [], notes = [] }: Section): string[] {
  const item = ({ text, code }: Bullet): string =>
    `<li>${escapeHtml(text)}${code ? `<pre>${code.map(escapeHtml).join('\n')}</pre>` : ''}</li>`;
  const figures = charts.map(renderChart).join('\n').trim();
  const body = [
    figures && `<div class="charts">${figures}</div>`,
    table?.rows.length ? htmlTable(table) : '',
    bullets.length > 0 ? `<ul>${bullets.map(item).join('\n')}</ul>` : '',
    ...notes.map(htmlNote),
  ].join('');
  return body ? [(title ? `<h2>${escapeHtml(title)}</h2>` : '') + body] : [];
}

/** Each cell carries its column's title, which a narrow screen shows above it in place of the table's head. */
function htmlTable({ columns, rows, alarming = [] }: Table): string {
  const kindOf = (index: number): string => (columns[index]?.align === 'left' ? ' class="text"' : '');
  const head = columns.map(({ title }, index) => `<th${kindOf(index)}>${escapeHtml(title)}</th>`);
  const cell = (text: string, index: number): string => {
    const { title = '', fullTitle = title } = columns[index] ?? {};
    return `<td${kindOf(index)} data-title="${escapeHtml(fullTitle)}">${escapeHtml(text)}</td>`;
  };
  const body = rows
    .map((cells, index) => `<tr${alarming[index] ? ' class="bad"' : ''}>${cells.map(cell).join('')}</tr>`)
    .join('\n');
  return `<div class="scroll"><table><thead><tr>${head.join('')}</tr></thead><tbody>${body}</tbody></table></div>`;
}
