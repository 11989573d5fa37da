// Figures and lists as people read them, in every sentence and table.

/** A duration for people: `321 ms`, `3.25 s`, `19.8 min`. A dash stands for null. */
export function formatDuration(ms: number | null): string {
  if (ms === null) return '-';
  if (Math.abs(ms) < 9.95) return `${Number(ms.toFixed(1))} ms`;
  if (Math.abs(ms) < 999.5) return `${Math.round(ms)} ms`;
  const [size, unit] = ms < 120_000 ? [1000, 's'] : ms < 7_200_000 ? [60_000, 'min'] : [3_600_000, 'h'];
  return `${Number((ms / size).toPrecision(3))} ${unit}`;
}

/** Records keep one decimal: finer than the network can tell. */
export function roundTenth(value: number): number {
  return Math.round(value * 10) / 10;
}

/** A share from 0 to 1. It is never rounded to none or to all. */
export function formatShare(share: number | null): string {
  if (share === null) return '-';
  const percent = share * 100;
  if (percent > 99 && percent < 100) return `${Math.floor(percent * 10) / 10}%`;
  return `${percent >= 10 ? Math.round(percent) : Number(percent.toPrecision(percent < 1 ? 2 : 3))}%`;
}

export function formatCount(count: number | null): string {
  return count === null ? '-' : Math.round(count).toLocaleString('en-US');
}

/** An estimate, to two digits. */
export function formatRoughly(count: number): string {
  return formatCount(Number(count.toPrecision(2)));
}

/** Such as `1 request` or `1,200 requests`. */
export function counted(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`;
}

export function formatInstant(epochMs: number): string {
  return new Date(epochMs).toISOString().slice(0, 19).replace('T', ' ');
}

/** The end has its own date only if that differs. */
export function formatRange(fromEpochMs: number, toEpochMs: number): string {
  const [from, to] = [formatInstant(fromEpochMs), formatInstant(toEpochMs)];
  return `from ${from} to ${to.startsWith(from.slice(0, 10)) ? to.slice(11) : to} UTC`;
}

/** Such as `a, b and c`. */
export function listed(parts: readonly (string | false)[]): string {
  const said = parts.filter((part) => part !== false);
  return said.length > 1 ? `${said.slice(0, -1).join(', ')} and ${said.at(-1)}` : said.join('');
}
