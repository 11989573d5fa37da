// All that a person chooses on the page is in its address, so that a reload keeps it and a link shares it.
import { useEffect, useState } from 'preact/hooks';
import type { RequestMeasure } from '../../core/samples.ts';
import { readIsoTime } from '../../log/iso-time.ts';

const CHOICE_NAMES = [
  'range',
  'measure',
  'model',
  'app',
  'outcome',
  'since',
  'until',
  'order',
  'find',
] as const;
export const MEASURE_TABS: readonly RequestMeasure[] = [
  'total',
  'firstToken',
  'firstContent',
  'maxGap',
  'queue',
];
/** The element that heads the list of requests. */
export const LIST_TITLE_ID = 'recent-title';

/** The address's query. What is not chosen is empty. */
export type Choices = Record<(typeof CHOICE_NAMES)[number], string>;

export interface PageAddress {
  choices: Choices;
  choose(changes: Partial<Choices>): void;
  /** Sets the list to these filters alone, and brings it into view. Back undoes it. */
  listSlowest(filters: Partial<Choices>): void;
  /** The request whose details are open: `#id=…`. */
  openedId: string | null;
  open(id: string): void;
  close(): void;
}

/** The state of a history entry that the page added for a request's details. */
const ADDED_ENTRY = 'details';

export function useAddress(): PageAddress {
  const [href, setHref] = useState(document.URL);
  useEffect(() => addEventListener('popstate', () => setHref(document.URL)), []);
  const { searchParams, hash } = new URL(href);
  const openedId = new URLSearchParams(hash.slice(1)).get('id') || null;
  const change = (edit: (url: URL) => void, newEntry: string | null = null): void => {
    const url = new URL(document.URL);
    edit(url);
    if (newEntry && url.href !== document.URL) history.pushState(newEntry, '', url);
    else history.replaceState(history.state, '', url);
    setHref(url.href);
  };
  return {
    choices: Object.fromEntries(CHOICE_NAMES.map((name) => [name, searchParams.get(name) ?? ''])) as Choices,
    choose: (changes) => change((url) => setChoices(url, changes)),
    listSlowest(filters) {
      const cleared = { app: '', outcome: '', since: '', until: '', find: '' };
      change((url) => setChoices(url, { ...cleared, ...filters, order: 'slowest' }), 'list');
      const title = document.getElementById(LIST_TITLE_ID);
      title?.focus({ preventScroll: true });
      title?.scrollIntoView({ block: 'nearest' });
    },
    openedId,
    // Going from one call of a task to another adds no entry, so that Back always closes the details.
    open: (id) =>
      change(
        (url) => Object.assign(url, { hash: hashOfRequest(id) }),
        openedId === null ? ADDED_ENTRY : null,
      ),
    close() {
      if (history.state === ADDED_ENTRY) history.back();
      else change((url) => Object.assign(url, { hash: '' }));
    },
  };
}

function setChoices(url: URL, changes: Partial<Choices>): void {
  for (const [name, value] of Object.entries(changes)) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
}

export function measureOf(choices: Choices): RequestMeasure {
  return MEASURE_TABS.find((tab) => tab === choices.measure) ?? 'total';
}

/** The time that the list is set to. An end that is left open is infinite. */
export function spanOf({ since, until }: Choices): [from: number, to: number] | null {
  return since || until ? [readIsoTime(since) ?? -Infinity, readIsoTime(until) ?? Infinity] : null;
}

/** A link for other people: without the filters, and without any credentials of this page's address. */
export function linkTo(id: string, publicUrl: string | null): string {
  return (publicUrl === null ? location.origin + location.pathname : `${publicUrl}/`) + hashOfRequest(id);
}

function hashOfRequest(id: string): string {
  return `#${new URLSearchParams({ id })}`;
}
