import { Component, type ComponentChildren, createRef, type JSX } from 'preact';
import { Name } from './badge.tsx';
import type { AnyRecord } from './words.ts';

export interface RequestColumn<Row> {
  title: string;
  /** Classes for the column's cells. */
  kind: string;
  cell(row: Row): ComponentChildren;
}

interface RequestTableProps<Row> {
  label: string;
  rows: readonly Row[];
  columns: readonly RequestColumn<Row>[];
  /** Stands in for the cells of a row that has left `rows` but is still in use. Without it they stay. */
  leftNote?: string;
  onOpen(id: string): void;
}

/** A pointer that has not moved for this long was left there, and freezes the rows no longer. */
const POINTER_REST_MS = 30_000;
const KEY_STEPS: Record<string, number> = { ArrowDown: 1, ArrowUp: -1, End: Infinity, Home: -Infinity };

/**
 * A table that can change every second without moving the rows under the pointer, or taking away the one that
 * has the focus. It is one stop for Tab, and the arrow keys move within it.
 */
export class RequestTable<Row extends AnyRecord> extends Component<RequestTableProps<Row>> {
  readonly #body = createRef<HTMLTableSectionElement>();
  #shown: Row[] = [];
  /** The row whose details were opened last: the focus returns to it when they close. */
  #openedId: string | null = null;
  #focusedId: string | null = null;
  #pointerMovedAt: number | null = null;

  /** A browser drops the focus of a row that is moved. */
  override getSnapshotBeforeUpdate(): Element | null {
    return document.activeElement;
  }

  override componentDidUpdate(_props: unknown, _state: unknown, focused: Element | null): void {
    const dropped = document.activeElement === document.body && this.#body.current?.contains(focused);
    if (dropped && focused instanceof HTMLElement) focused.focus({ preventScroll: true });
  }

  override render(): JSX.Element {
    const { label, rows, columns } = this.props;
    const current = new Map(rows.map((row) => [row.id, row]));
    const frozen = performance.now() - (this.#pointerMovedAt ?? -Infinity) < POINTER_REST_MS;
    const shown = frozen ? this.#frozenRows(current) : this.#freshRows(current);
    this.#shown = shown;
    const tabStop = shown.find(({ id }) => id === this.#focusedId) ?? shown[0];
    const moved = shown.length !== rows.length || shown.some((row, index) => row !== rows[index]);
    return (
      <table
        class={frozen && moved ? 'frozen' : ''}
        aria-label={label}
        hidden={shown.length === 0}
        onPointerMove={this.#onPointerMove}
        onPointerLeave={this.#onPointerLeave}
        onKeyDown={this.#onKeyDown}
      >
        <thead>
          <tr>
            <th class="model">Model</th>
            {columns.map(({ title, kind }) => (
              <th key={title} class={kind}>
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody ref={this.#body}>
          {shown.map((row) => this.#row(row, current.has(row.id), row === tabStop))}
        </tbody>
      </table>
    );
  }

  readonly #onPointerMove = ({ pointerType }: PointerEvent): void => {
    if (pointerType !== 'touch') this.#pointerMovedAt = performance.now();
  };

  readonly #onPointerLeave = (): void => {
    this.#pointerMovedAt = null;
    this.forceUpdate();
  };

  readonly #onKeyDown = (event: KeyboardEvent): void => {
    const step = KEY_STEPS[event.key];
    if (step === undefined) return;
    event.preventDefault();
    const from = this.#shown.findIndex(({ id }) => id === this.#focusedId);
    const to = Math.max(0, Math.min(this.#shown.length - 1, from + step));
    this.#body.current?.rows[to]?.querySelector('button')?.focus();
  };

  /** The same rows in the same places, with their latest figures. A stall is added below: it must not hide. */
  #frozenRows(current: ReadonlyMap<string, Row>): Row[] {
    const shownIds = new Set(this.#shown.map(({ id }) => id));
    const newStalls = this.props.rows.filter((row) => !shownIds.has(row.id) && isStalledNow(row));
    return [...this.#shown.map((row) => current.get(row.id) ?? row), ...newStalls];
  }

  #freshRows(current: ReadonlyMap<string, Row>): Row[] {
    const shown = [...this.props.rows];
    for (const [index, row] of this.#shown.entries()) {
      if (!current.has(row.id) && this.#inUse(row, index)) shown.splice(index, 0, row);
    }
    return shown;
  }

  #inUse(row: Row, index: number): boolean {
    if (row.id === this.#openedId && document.querySelector('dialog[open]')) return true;
    return this.#body.current?.rows[index]?.contains(document.activeElement) ?? false;
  }

  #row(row: Row, isCurrent: boolean, isTabStop: boolean): JSX.Element {
    const { columns, leftNote, onOpen } = this.props;
    const stalled = isCurrent && isStalledNow(row);
    // A row that loses its cells keeps its height, or those below it would move.
    const element = this.#body.current?.querySelector(`[data-id="${CSS.escape(row.id)}"]`);
    const height = isCurrent ? '' : (element?.getBoundingClientRect().height ?? '');
    const noteFocus = (): void => {
      this.#focusedId = row.id;
      this.forceUpdate();
    };
    const open = (event: MouseEvent): void => {
      if (endsSelection(event)) return;
      this.#openedId = row.id;
      onOpen(row.id);
    };
    return (
      <tr key={row.id} data-id={row.id} class={stalled ? 'stalled' : ''} style={{ height }} onClick={open}>
        <td class="model">
          <button
            type="button"
            class="link"
            tabIndex={isTabStop ? 0 : -1}
            aria-haspopup="dialog"
            onFocus={noteFocus}
          >
            <Name name={row.model ?? row.path} />
          </button>
        </td>
        {isCurrent || !leftNote ? (
          columns.map(({ title, kind, cell }) => (
            <td key={title} class={kind} data-title={title}>
              {cell(row)}
            </td>
          ))
        ) : (
          <td colSpan={columns.length} class="note">
            {leftNote}
          </td>
        )}
      </tr>
    );
  }
}

/** The click that ends a drag over text is not a choice of its row. */
export function endsSelection({ target }: MouseEvent): boolean {
  return !(target instanceof HTMLButtonElement) && getSelection()?.isCollapsed === false;
}

export function isStalledNow(row: AnyRecord): boolean {
  return row.outcome === null && row.stalledNow.length > 0;
}
