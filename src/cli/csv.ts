import { printable } from '../core/text.ts';

type CsvCell = string | number | boolean | null | undefined;

/** A spreadsheet runs a cell that begins with one of these, also in their full-width forms. */
const FORMULA = /^\s*[=+\-@＝＋－＠]/;
/** Where the list separator is a semicolon, a spreadsheet begins a new cell after each. */
const FORMULA_AFTER_SEMICOLON = /;(?=[\s"]*[=+\-@＝＋－＠])/g;

/** One row, with its line end. Text stays text: an apostrophe goes before whatever could be a formula. */
export function csvRow(cells: readonly CsvCell[]): string {
  return `${cells.map(csvCell).join(',')}\n`;
}

function csvCell(cell: CsvCell): string {
  if (typeof cell !== 'string') return String(cell ?? '');
  const text = printable(FORMULA.test(cell) ? `'${cell}` : cell).replace(FORMULA_AFTER_SEMICOLON, ";'");
  return /[",;]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}
