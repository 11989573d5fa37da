// What a receiver is told, as JSON or in a chat service's format. docs/alerts.md explains each field.
import { counted, formatDuration } from '../../core/format.ts';
import type { NotifyTarget } from '../../core/settings.ts';
import { whyStalled } from '../../explain/why.ts';
import { CHAT_FORMATS, inQuotes, type Quote } from './chat-formats.ts';
import type { Move } from './move.ts';
import type { GroupLabels, StallGroup } from './stall-group.ts';

const MESSAGE_VERSION = 1;
/** A message that sums groups names this many of the largest. */
const MAX_NAMED_GROUPS = 5;

type DueGroups = readonly [StallGroup, ...StallGroup[]];

/** The body of the post that tells of `groups`. Those with no untold stall are resolved. */
export function messageBody(groups: DueGroups, { format, everyMs }: NotifyTarget, pageUrl: string): string {
  const count = sum(groups, ({ untold }) => untold);
  const [first = groups[0], ...others] = groups
    .filter(({ untold }) => count === 0 || untold > 0)
    .sort((a, b) => b.untold - a.untold || b.total - a.total);
  const subjects: DueGroups = [first, ...others];
  const { stall, soFar } = first.latest;
  const why = whyStalled(stall, soFar);
  const url = `${pageUrl}/#id=${stall.id}`;
  const resolved = groups.length - subjects.length;
  const textWith = (quote: Quote): string =>
    count === 0 ? resolvedText(subjects, everyMs, quote) : stallText(subjects, why.text, resolved, quote);

  if (format !== 'json') return JSON.stringify(CHAT_FORMATS[format](textWith, url));
  const shared = <Key extends keyof GroupLabels>(key: Key): GroupLabels[Key] | null =>
    others.every(({ labels }) => labels[key] === first.labels[key]) ? first.labels[key] : null;
  return JSON.stringify({
    v: MESSAGE_VERSION,
    type: count === 0 ? 'resolved' : 'stall',
    count,
    kind: shared('kind'),
    cause: why.cause,
    budget: shared('budget'),
    upstream: shared('upstream'),
    model: shared('model'),
    app: soFar.app,
    id: stall.id,
    url,
    text: textWith(inQuotes),
    total: sum(subjects, ({ total }) => total),
    groups: subjects.length,
    replica: stall.replica,
    traceId: stall.traceId,
  });
}

/** The body of the post that says that an upstream's traffic has moved to its fallback, or is back. */
export function moveBody(
  { upstream, latest, total, next }: Move,
  { format }: NotifyTarget,
  pageUrl: string,
): string {
  const url = `${pageUrl}/#id=${latest.id}`;
  const textWith = (quote: Quote): string =>
    next === 'moved'
      ? `Upstream ${quote(upstream)} keeps failing, so its traffic has moved to the fallback.`
      : `Traffic is back at upstream ${quote(upstream)}, after ${counted(total, 'request')} at the fallback.`;
  if (format !== 'json') return JSON.stringify(CHAT_FORMATS[format](textWith, url));
  return JSON.stringify({
    v: MESSAGE_VERSION,
    type: next,
    upstream,
    id: latest.id,
    url,
    text: textWith(inQuotes),
    total,
  });
}

function stallText(groups: DueGroups, why: string, resolved: number, quote: Quote): string {
  const [{ labels, latest, untold, total }] = groups;
  const alsoResolved = resolved === 0 ? '' : ` Resolved meanwhile: ${counted(resolved, 'other group')}.`;
  if (groups.length > 1) {
    const stalls = counted(
      sum(groups, (group) => group.untold),
      'more stall',
    );
    const named = listed(groups, (group) => `${group.untold} of ${subject(group.labels, quote)}`);
    return `${stalls} in ${groups.length} groups: ${named}.${alsoResolved}`;
  }
  const { app } = latest.soFar;
  const about = subject(labels, quote, untold === 1 ? app : null);
  if (total === 1) return `Stall of ${about}. ${why}${alsoResolved}`;
  const stalls = counted(untold, untold === total ? 'stall' : 'more stall');
  return `${stalls} of ${about}. The latest: ${why}${alsoResolved}`;
}

function resolvedText(groups: DueGroups, everyMs: number, quote: Quote): string {
  const quiet = `for ${formatDuration(everyMs)}, after ${sum(groups, ({ total }) => total)} in all`;
  const named = listed(groups, ({ labels }) => subject(labels, quote));
  return groups.length === 1
    ? `Resolved: no stall of ${named} ${quiet}.`
    : `Resolved: no stall in ${groups.length} groups ${quiet}: ${named}.`;
}

function subject(
  { budget, upstream, model, kind }: GroupLabels,
  quote: Quote,
  app: string | null = null,
): string {
  if (kind === null) return 'further models';
  const details = Object.entries({ upstream, budget, app }).flatMap(([label, name]) =>
    name === null ? [] : `${label} ${quote(name)}`,
  );
  return `${model === null ? 'an unnamed model' : quote(model)} (${[kind, ...details].join(', ')})`;
}

function listed(groups: DueGroups, describe: (group: StallGroup) => string): string {
  const named = groups.slice(0, MAX_NAMED_GROUPS).map(describe).join('; ');
  const unnamed = groups.length - MAX_NAMED_GROUPS;
  return unnamed > 0 ? `${named}; and ${counted(unnamed, 'other group')}` : named;
}

function sum(groups: readonly StallGroup[], valueIn: (group: StallGroup) => number): number {
  return groups.reduce((total, group) => total + valueIn(group), 0);
}
