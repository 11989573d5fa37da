// Who took how much of a wait.
import { formatDuration, listed } from '../core/format.ts';
import { WAIT_CAUSES, type WaitCause } from '../core/record.ts';
import { neverConnected } from './endings.ts';
import { type Explained, elapsedMs } from './explained.ts';

/** Milliseconds for each cause. They add up to the wait. */
export type WaitShares = Record<WaitCause, number>;

/** A shorter pause of ours is scheduling noise. */
const NOISE_MS = 50;
/** A smaller part of a wait is not worth a mention. */
const NOTABLE_SHARE = 0.1;

export function ownPauseMs(record: Explained): number {
  const lagMs = record.loopLagMs ?? 0;
  return lagMs < NOISE_MS ? 0 : lagMs;
}

/**
 * The wait from the request's arrival until its first token, or until now or its end if none came.
 * For `provenMs` of it we know that no token was waiting for us to read it.
 */
export function firstWait(record: Explained, waitMs: number, provenMs: number): WaitShares {
  const before = beforeSending(record, waitMs);
  const pauseMs = ownPauseMs(record) > waitMs + NOISE_MS ? 0 : ownPauseMs(record);
  // A pause longer than all that led up to the sending came after it, and delayed no request.
  const afterSending = pauseMs > before.queue + before.connect + before.client + NOISE_MS;
  return share(waitMs, { ...before, proxy: afterSending ? Math.min(pauseMs, waitMs - provenMs) : pauseMs });
}

/** The whole of a request, so far. */
export function wholeWait(record: Explained, waitMs: number = elapsedMs(record) ?? 0): WaitShares {
  const before = beforeSending(record, waitMs);
  const client = before.client + (record.clientBlockedMs ?? 0);
  return share(waitMs, { ...before, client, proxy: ownPauseMs(record) });
}

/** A silence between tokens. For `provenMs` of it we were reading the socket, and nothing came. */
export function gapWait(record: Explained, gapMs: number, provenMs: number): WaitShares {
  const pauseMs = ownPauseMs(record);
  const proxy = pauseMs > gapMs + NOISE_MS ? 0 : Math.min(pauseMs, Math.max(0, gapMs - provenMs));
  return share(gapMs, { queue: 0, connect: 0, client: 0, proxy });
}

export function mainCause(shares: WaitShares): WaitCause {
  return WAIT_CAUSES.reduce((most, cause) => (shares[cause] > shares[most] ? cause : most));
}

/** Such as "4 s in tailspan's own queue and 1 s waiting for the provider", largest first. */
export function describeShares(shares: WaitShares): string {
  const wholeMs = WAIT_CAUSES.reduce((sum, cause) => sum + shares[cause], 0);
  const parts = WAIT_CAUSES.filter((cause) => shares[cause] >= wholeMs * NOTABLE_SHARE)
    .sort((a, b) => shares[b] - shares[a])
    .map((cause) => `${formatDuration(shares[cause])} ${PLACES[cause]}`);
  return listed(parts);
}

/** Nobody else took enough of the wait to be named. */
export function isAllProvider(shares: WaitShares): boolean {
  const wholeMs = WAIT_CAUSES.reduce((sum, cause) => sum + shares[cause], 0);
  return WAIT_CAUSES.every((cause) => cause === 'provider' || shares[cause] <= wholeMs * NOTABLE_SHARE);
}

const PLACES: Record<WaitCause, string> = {
  provider: 'waiting for the provider',
  connect: 'opening a connection to the provider',
  queue: "in tailspan's own queue",
  client: 'waiting for the client',
  proxy: 'in a pause of tailspan itself',
};

function beforeSending(record: Explained, waitMs: number): Omit<WaitShares, 'provider' | 'proxy'> {
  const { waitingOn } = record;
  const uploading = record.uploadMs == null && waitingOn === 'client' && record.headersMs == null;
  const uploadMs = uploading ? waitMs : (record.uploadMs ?? 0);
  const queue = record.queueMs ?? (waitingOn === 'queue' ? waitMs - uploadMs : 0);
  const connect =
    record.connectMs ?? (waitingOn === 'connect' || neverConnected(record) ? waitMs - queue : 0);
  // The upload goes on while we queue and connect, except with replicas, where sending waits for the body.
  const othersMs = (record.uploadHeldMs ?? 0) + (record.replica == null ? queue + connect : 0);
  return { queue, connect, client: Math.max(0, uploadMs - othersMs) };
}

/** The provider has what the others leave. */
function share(waitMs: number, claims: Omit<WaitShares, 'provider'>): WaitShares {
  const shares: WaitShares = { provider: 0, queue: 0, connect: 0, client: 0, proxy: 0 };
  let restMs = waitMs;
  for (const cause of ['queue', 'connect', 'client'] as const) {
    shares[cause] = Math.max(0, Math.min(claims[cause], restMs));
    restMs -= shares[cause];
  }
  // A pause too long for what is left fell within the longest of those waits. It explains one that it mostly filled.
  const stretched = mainCause(shares);
  const wasStretched = claims.proxy > restMs + NOISE_MS && claims.proxy > shares[stretched] / 2;
  const within = wasStretched ? stretched : 'provider';
  shares.provider = restMs;
  shares.proxy = Math.max(0, Math.min(claims.proxy, shares[within]));
  shares[within] -= shares.proxy;
  return shares;
}
