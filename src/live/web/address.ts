// All that a person chooses on the page is in its address, so that a reload keeps it and a link shares it.
import { useEffect, useState } from 'preact/hooks';

const CHOICE_NAMES = ['range', 'measure', 'model', 'app', 'outcome', 'find'] as const;

/** The address's query. What is not chosen is empty. */
export type Choices = Record<(typeof CHOICE_NAMES)[number], string>;

export interface PageAddress {
  choices: Choices;
  choose(changes: Partial<Choices>): void;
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
  const change = (edit: (url: URL) => void, asNewEntry = false): void => {
    const url = new URL(document.URL);
    edit(url);
    if (asNewEntry) history.pushState(ADDED_ENTRY, '', url);
    else history.replaceState(history.state, '', url);
    setHref(url.href);
  };
  return {
    choices: Object.fromEntries(CHOICE_NAMES.map((name) => [name, searchParams.get(name) ?? ''])) as Choices,
    choose: (changes) =>
      change((url) => {
        for (const [name, value] of Object.entries(changes)) {
          if (value) url.searchParams.set(name, value);
          else url.searchParams.delete(name);
        }
      }),
    openedId,
    // Going from one call of a task to another adds no entry, so that Back always closes the details.
    open: (id) => change((url) => Object.assign(url, { hash: hashOfRequest(id) }), openedId === null),
    close() {
      if (history.state === ADDED_ENTRY) history.back();
      else change((url) => Object.assign(url, { hash: '' }));
    },
  };
}

/** A link for other people: without the filters, and without any credentials of this page's address. */
export function linkTo(id: string, publicUrl: string | null): string {
  return (publicUrl === null ? location.origin + location.pathname : `${publicUrl}/`) + hashOfRequest(id);
}

function hashOfRequest(id: string): string {
  return `#${new URLSearchParams({ id })}`;
}
