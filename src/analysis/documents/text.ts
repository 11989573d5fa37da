import stringWidth from 'string-width';
import wrapAnsi from 'wrap-ansi';
import { printable } from '../../core/text.ts';
import type { Section, Table } from './document.ts';

const TERMINAL_WIDTH = 100;
const GUTTER = '  ';
const MIN_TEXT_WIDTH = 8;

export function renderText(sections: readonly Section[]): string {
  const texts = sections.flatMap(({ title, table, bullets = [], notes = [] }) => {
    const body = [
      ...(table?.rows.length ? [renderTable(table.columns, table.rows, table.maxWidth)] : []),
      ...bullets.flatMap(({ text, code = [] }) => [
        paragraph(text, '- '),
        ...code.map((line) => `    ${printable(line)}`),
      ]),
      ...notes.map((note) => paragraph(note)),
    ];
    return body.length === 0 ? [] : (title ? [printable(title), ...body] : body).join('\n');
  });
  return `${texts.join('\n\n')}\n`;
}

/** An aligned table without a final newline. Cells may hold any text. */
export function renderTable(
  columns: Table['columns'],
  rows: Table['rows'],
  maxWidth: number = TERMINAL_WIDTH,
): string {
  const lines = [columns.map(({ title }) => title), ...rows].map((cells) => cells.map(printable));
  const sized = columns.map(({ align }, index) => ({
    left: align === 'left',
    width: lines.reduce((widest, cells) => Math.max(widest, stringWidth(cells[index] ?? '')), 0),
  }));
  const fullWidth = sized.reduce((sum, { width }) => sum + width, GUTTER.length * (sized.length - 1));
  for (let excess = fullWidth - maxWidth; excess > 0; excess--) {
    const [widest] = sized.filter(({ left }) => left).sort((a, b) => b.width - a.width);
    if (!widest || widest.width <= MIN_TEXT_WIDTH) break;
    widest.width--;
  }
  const renderLine = (cells: string[]): string =>
    sized
      .map(({ left, width }, index) => {
        const text = shorten(cells[index] ?? '', width);
        const padding = ' '.repeat(Math.max(0, width - stringWidth(text)));
        return left ? text + padding : padding + text;
      })
      .join(GUTTER)
      .trimEnd();
  return lines.map(renderLine).join('\n');
}

/** Wraps any text to the terminal, with `bullet` before its first line and `indent` before the others. */
export function paragraph(text: string, bullet = '', indent = ' '.repeat(bullet.length)): string {
  const lines = wrapAnsi(printable(text), TERMINAL_WIDTH - bullet.length, { hard: true }).split('\n');
  return bullet + lines.join(`\n${indent}`);
}

/** Cuts out the middle, since names of one family differ at the end as often as at the start. */
export function shorten(text: string, width: number): string {
  if (stringWidth(text) <= width) return text;
  const letters = Array.from(new Intl.Segmenter().segment(text), ({ segment }) => segment);
  const head = fitting(letters, Math.floor((width - 1) / 2)).join('');
  const tail = fitting(letters.reverse(), width - 1 - stringWidth(head));
  return `${head}…${tail.reverse().join('')}`;
}

function fitting(letters: string[], width: number): string[] {
  let used = 0;
  return letters.filter((letter) => {
    if (used <= width) used += stringWidth(letter);
    return used <= width;
  });
}
