import { type Clock, systemClock } from '../../core/clock.ts';
import { formatDuration } from '../../core/format.ts';
import { printable } from '../../core/text.ts';
import { shorten } from './text.ts';

const BAR_WIDTH = 24;
const REDRAW_MS = 200;
const CLEAR_LINE = '\r\x1b[K';

interface ProgressBar {
  /** `done` is in the unit of the total. A new label replaces the old one. */
  update(done: number, label?: string): void;
  /** Wipes the bar. A later update draws it again. */
  finish(): void;
}

interface Terminal {
  isTTY?: boolean;
  columns?: number;
  write(text: string): unknown;
}

/** A bar with the time left. It stays silent when `stream` is no terminal, and for work that ends at once. */
export function startProgress(
  label: string,
  total: number,
  stream: Terminal = process.stderr,
  clock: Clock = systemClock,
): ProgressBar {
  const startedAt = clock.now();
  let drawnAt = startedAt;
  let visible = false;
  let shownLabel = label;
  return {
    update(done, newLabel) {
      shownLabel = newLabel ?? shownLabel;
      const now = clock.now();
      if (!stream.isTTY || total <= 0 || now - drawnAt < REDRAW_MS) return;
      const share = Math.min(1, done / total);
      const bar = '#'.repeat(Math.round(share * BAR_WIDTH)).padEnd(BAR_WIDTH, '.');
      const secondsLeft = Math.ceil(((now - startedAt) * (1 - share)) / share / 1000);
      const left = share > 0 && share < 1 ? `, ${formatDuration(secondsLeft * 1000)} left` : '';
      const line = `${printable(shownLabel)} [${bar}] ${Math.floor(share * 100)}%${left}`;
      stream.write(CLEAR_LINE + shorten(line, (stream.columns || 80) - 1));
      drawnAt = now;
      visible = true;
    },
    finish() {
      if (visible) stream.write(CLEAR_LINE);
      visible = false;
    },
  };
}
