import { keyName } from '../analysis/groups.ts';
import type { Report } from '../analysis/report.ts';
import { formatDuration } from '../core/format.ts';
import { renderTable } from './table.ts';

export function renderReport(report: Report): string {
  const rows = report.groups.map((group) => [
    keyName(group.key),
    formatDuration(group.measures.total?.p95 ?? null),
  ]);
  return `${renderTable([{ title: 'group', align: 'left' }, { title: 'p95' }], rows)}\n`;
}
