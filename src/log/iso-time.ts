const ISO_TIME =
  /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?:Z|UTC|([+-]\d\d):?(\d\d)?)?)?$/i;

/**
 * Epoch milliseconds, or null. A time without a zone is UTC, like the log.
 * `Date.parse` alone would take it as local, and would guess at `01/02/2026` or `5`.
 */
export function readIsoTime(text: string): number | null {
  const [, date, time = '00:00', zoneHours = '+00', zoneMinutes = '00'] = ISO_TIME.exec(text.trim()) ?? [];
  const epochMs = Date.parse(`${date}T${time.replace(',', '.')}${zoneHours}:${zoneMinutes}`);
  if (date === undefined || Number.isNaN(epochMs)) return null;
  // February 30 parses, as a day in March.
  return new Date(date).toISOString().startsWith(date) ? epochMs : null;
}
