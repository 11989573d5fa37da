import { createContext } from 'preact';
import { useContext, useEffect, useState } from 'preact/hooks';

const POLL_MS = 1000;
/** What the page shows counts as stale once the next answer is this late. */
const LATE_MS = 2500;
const TIMEOUT_MS = 10_000;
const LOG_TIMEOUT_MS = 300_000;
/** A hidden tab asks only for what its title shows, and only this often. */
const HIDDEN_POLL_MS = 3000;

export type Failure = 'late' | 'unreachable' | 'refused' | 'unauthorized' | 'missing';

export interface Polled<Data> {
  /** The last answer to this very question. It stays through a failure, unless the thing is `missing`. */
  data: Data | null;
  failure: Failure | null;
  /** The `limit` that `data` was asked with. */
  limit?: number;
  /** The body of a reply that was not a success. */
  complaint: { error?: string } | null;
}

interface PollOptions<Data> {
  /** Left out of the question: the rows that are there stay while more of them load. */
  limit?: number;
  /** The answer cannot change, so the asking stops. */
  isFinal?(data: Data): boolean;
  /** The answer may have to come from the log, which takes its time. */
  fromLog?: boolean;
  everyMs?: number;
  whileHidden?: boolean;
}

const NOTHING: Polled<never> = { data: null, failure: null, complaint: null };

/** Is told 1 when a route begins to fail and -1 when it stops, so that the page is never "live" in part. */
export const FailureCount = createContext<(change: number) => void>(() => {});

/** Asks `route` once a second while the tab is visible. */
export function usePoll<Data>(
  route: string | null,
  query: Record<string, string> = {},
  options: PollOptions<Data> = {},
): Polled<Data> {
  const question = route === null ? null : urlOf(route, query);
  const [last, setLast] = useState<Polled<Data> & { question: string | null }>({ ...NOTHING, question });
  useEffect(() => {
    if (route === null) return;
    const url = urlOf(route, { ...query, limit: `${options.limit ?? ''}` });
    return keepAsking(url, options, (polled) =>
      setLast((before) => {
        const keeps = before.question === question && polled.failure !== 'missing';
        const { data, limit } = polled.data === null && keeps ? before : { ...polled, limit: options.limit };
        return { ...polled, data, limit, question };
      }),
    );
  }, [question, options.limit]);

  const polled = last.question === question ? last : NOTHING;
  const failing = polled.failure !== null && polled.failure !== 'missing';
  const count = useContext(FailureCount);
  useEffect(() => {
    if (!failing) return;
    count(1);
    return () => count(-1);
  }, [failing]);
  return polled;
}

/** Returns the function that stops it. */
function keepAsking<Data>(
  url: string,
  { isFinal, fromLog, everyMs = POLL_MS, whileHidden }: PollOptions<Data>,
  tell: (polled: Polled<Data>) => void,
): () => void {
  const stop = new AbortController();
  let timer = 0;
  let resting = false;
  let failed = false;
  const ask = async (): Promise<void> => {
    resting = false;
    clearTimeout(timer);
    if (!fromLog && !failed) timer = window.setTimeout(() => tell({ ...NOTHING, failure: 'late' }), LATE_MS);
    const polled = await load<Data>(url, stop.signal, fromLog ? LOG_TIMEOUT_MS : TIMEOUT_MS);
    clearTimeout(timer);
    if (stop.signal.aborted) return;
    tell(polled);
    failed = polled.failure !== null;
    // Asking again with a refused token would reopen the browser's password prompt every second.
    if (polled.failure === 'unauthorized' || (polled.data !== null && isFinal?.(polled.data))) return;
    resting = true;
    const restMs = polled.failure === 'missing' ? 5 * POLL_MS : failed ? POLL_MS : everyMs;
    timer = window.setTimeout(
      () => (whileHidden || !document.hidden) && ask(),
      untilBeat(document.hidden ? HIDDEN_POLL_MS : restMs),
    );
  };
  const wake = (): unknown => resting && !document.hidden && ask();
  document.addEventListener('visibilitychange', wake, { signal: stop.signal });
  void ask();
  return () => {
    stop.abort();
    clearTimeout(timer);
  };
}

/** In step, so that all parts of the page change together. */
function untilBeat(everyMs: number): number {
  // Rounded up: a timer that fired just before its beat would ask twice.
  return Math.ceil(everyMs - (performance.now() % POLL_MS)) + 1;
}

/** Relative to the page, so that it works under a path prefix, but without credentials, which fetch refuses. */
function urlOf(route: string, query: Record<string, string>): string {
  const url = new URL(`api/${route}`, location.origin + location.pathname);
  for (const [name, value] of Object.entries(query)) if (value !== '') url.searchParams.set(name, value);
  return url.href;
}

async function load<Data>(url: string, stopped: AbortSignal, timeoutMs: number): Promise<Polled<Data>> {
  try {
    const reply = await fetch(url, { signal: AbortSignal.any([stopped, AbortSignal.timeout(timeoutMs)]) });
    if (reply.ok) return { ...NOTHING, data: await reply.json() };
    const complaint = await reply.json().catch(() => null);
    if (reply.status === 401) return { data: null, failure: 'unauthorized', complaint };
    // An error without our own words comes from something in front of the proxy.
    if (typeof complaint?.error !== 'string') return { ...NOTHING, failure: 'unreachable' };
    return { data: null, failure: reply.status === 404 ? 'missing' : 'refused', complaint };
  } catch {
    return { ...NOTHING, failure: 'unreachable' };
  }
}
