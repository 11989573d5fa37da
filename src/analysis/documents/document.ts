// Reports and sweeps say what they have to say as a list of sections, which text.ts and html.ts render.
import type { Chart } from './chart.ts';

/** The parts are shown in this order. A section with nothing but a title is left out. */
export interface Section {
  title?: string;
  /** A terminal leaves these out. */
  charts?: readonly Chart[];
  table?: Table;
  bullets?: readonly Bullet[];
  /** Small print, a paragraph each. */
  notes?: readonly string[];
}

export interface Table {
  columns: readonly TableColumn[];
  rows: readonly (readonly string[])[];
  /** For each row, whether it is bad news, which a page then colours. */
  alarming?: readonly boolean[];
  /** In terminal columns; 100 by default. */
  maxWidth?: number;
}

export interface TableColumn {
  title: string;
  /** For a phone, where a cell may stand apart from the columns before it: `total p95` for `p95`. */
  fullTitle?: string;
  /** Numbers go right, the default. Only `left` columns are shortened to make a table fit. */
  align?: 'left' | 'right';
}

export interface Bullet {
  text: string;
  /** Lines to copy, such as config. */
  code?: readonly string[];
}

export const left = (title: string): TableColumn => ({ title, align: 'left' });
export const right = (...titles: string[]): TableColumn[] => titles.map((title) => ({ title }));
