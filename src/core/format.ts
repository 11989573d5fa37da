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
