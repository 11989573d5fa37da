// Finds the prompts in a table, as a spreadsheet saves it.
import { CsvError, parse } from 'csv-parse/sync';
import { UserError } from '../core/errors.ts';
import { printable } from '../core/text.ts';

const DELIMITERS = ['\t', ';', ','];
/** A table of one column has no delimiter, and a spreadsheet quotes only the one that it would have used. */
const NO_DELIMITER = '\0';
/** The header is looked for this far down, below any title. */
const HEAD_ROWS = 20;
const MAX_NAME_LENGTH = 64;
const PROMPT_NAME = /^prompts?$/i;
const USUAL_NAME =
  /^(user[ _-]?)?(prompt|question|text|input|query|queries|message|instruction|content)s?([ _-]?text)?$/i;
const NAME_LIKE = /^[\p{L}\p{N}_#-]{0,24}( [\p{L}\p{N}_]{1,16})?$/u;

export interface PromptColumn {
  /** The header, if it has one. */
  name: string | null;
  texts: string[];
}

type CellRow = string[];

/** The column named `prompt`, or null if no header has one. */
export function namedColumn(table: string): PromptColumn | null {
  const { source, delimiters } = withoutHint(table);
  const headers = delimiters.flatMap((delimiter) => {
    const head = headOf(source, delimiter);
    return head.flatMap((row, at) =>
      row.some((cell) => PROMPT_NAME.test(cell.trim()))
        ? [{ delimiter: row.length > 1 ? delimiter : NO_DELIMITER, at, row }]
        : [],
    );
  });
  // A title may read "Prompts" too, and then the row with more names is the header.
  const namesIn = (row: CellRow): number =>
    row.every((cell) => cell.length <= MAX_NAME_LENGTH) ? row.filter(Boolean).length : 1;
  const [header] = headers.sort(
    (a, b) => namesIn(b.row) - namesIn(a.row) || a.at - b.at || b.row.length - a.row.length,
  );
  if (header === undefined) return null;

  const names = header.row.map((cell) => cell.trim());
  const index = names.findIndex((name) => PROMPT_NAME.test(name));
  if (names.findLastIndex((name) => PROMPT_NAME.test(name)) !== index) {
    throw new UserError('two of its columns are named "prompt"; rename one');
  }
  const rows = rowsOf(source, header.delimiter, { from: header.at + 2, width: names.length });
  // Joined exports repeat their header.
  const texts = rows.flatMap((row) => row[index]?.trim() || []).filter((text) => !PROMPT_NAME.test(text));
  return { name: names[index] ?? null, texts };
}

/** Throws if the table has several. */
export function onlyColumn(table: string): PromptColumn {
  const { source, delimiters } = withoutHint(table);
  const delimiter = delimiters.find((one) => dividesColumns(headOf(source, one), one)) ?? NO_DELIMITER;
  const rows = rowsOf(source, delimiter).map((row) => row.map((cell) => cell.trim()));
  const filled = new Set(rows.flatMap((row) => row.flatMap((cell, index) => (cell === '' ? [] : index))));
  if (filled.size > 1) {
    const first = rows.find((row) => row.filter(Boolean).length > 1) ?? rows[0] ?? [];
    const cells = first.slice(0, 6).map((cell) => `"${printable(cell.slice(0, 24))}"`);
    throw new UserError(
      `it has ${filled.size} columns (${cells.join(', ')}) and none is named "prompt"; put that name above the prompts`,
    );
  }
  const texts = rows.flatMap((row) => row.find(Boolean) ?? []);
  const [first = '', ...rest] = texts;
  if (rest.length > 0 && rest.every((text) => /^[\d.,-]+$/.test(text))) {
    throw new UserError('its only column holds numbers, not prompts');
  }
  // One bare word above sentences is no prompt.
  const isHeader =
    USUAL_NAME.test(first) ||
    (/^\w+$/.test(first) && rest.length > 0 && rest.every((text) => /\s/.test(text)));
  return isHeader ? { name: first, texts: rest.filter((text) => text !== first) } : { name: null, texts };
}

/** Excel reads a first line such as `sep=;` as the table's delimiter, and some exports write one. */
function withoutHint(table: string): { source: string; delimiters: string[] } {
  const [line, delimiter] = /^"?sep=(.)"?[\r\n]+/i.exec(table) ?? [];
  if (line === undefined || delimiter === undefined) return { source: table, delimiters: DELIMITERS };
  return { source: `\n${table.slice(line.length)}`, delimiters: [delimiter] };
}

/** A comma with a space after it is punctuation, unless the first row reads as a header. */
function dividesColumns(head: readonly CellRow[], delimiter: string): boolean {
  const divided = head.filter((row) => row.length > 1);
  const [first] = divided;
  if (first === undefined) return false;
  const below = head.slice(head.indexOf(first));
  if (below.length < head.length / 2 || below.some((row) => row.length !== first.length)) return false;
  const spaced = divided.some((row) => row.slice(1).every((cell) => /^ +\S/.test(cell)));
  return (
    delimiter === '\t' || !spaced || (below.length > 1 && first.every((cell) => NAME_LIKE.test(cell.trim())))
  );
}

/** The first rows, or none if the table cannot be read with this delimiter. */
function headOf(source: string, delimiter: string): CellRow[] {
  try {
    return rowsOf(source, delimiter, { to: HEAD_ROWS });
  } catch {
    // With another column's quotes misread, the first line may still be a header, and the error is then told in full.
    try {
      return rowsOf(source, delimiter, { to: 1 });
    } catch {
      return [];
    }
  }
}

/** Rows count from 1, without the empty ones. A row that is filled beyond `width` has lost its quotes. */
function rowsOf(
  source: string,
  delimiter: string,
  { from = 1, to = -1, width = Number.POSITIVE_INFINITY } = {},
): CellRow[] {
  let lastLine = 0;
  try {
    return parse(source, {
      delimiter,
      from,
      to,
      record_delimiter: ['\r\n', '\n', '\r'],
      relax_quotes: true,
      relax_column_count: true,
      skip_records_with_empty_values: true,
      on_record(row: CellRow, { lines }) {
        lastLine = lines;
        if (row.slice(width).join('').trim() === '') return row;
        throw new UserError(
          `line ${lines} has ${row.length} cells under a header of ${width}; put quotes around a cell that holds ${JSON.stringify(delimiter)}`,
        );
      },
    });
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    throw new UserError(`a quote${lastLine > 0 ? ` after line ${lastLine}` : ''} is never closed`);
  }
}
