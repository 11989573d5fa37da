import type { ReplicaResult } from '../../measure/measurement.ts';

/** The latest results by which a replica is judged. */
const WINDOW = 20;
/** It rests at this many bad results among those, if its share of them is also `TIMES_WORSE` times its peers'. */
const MIN_BAD = 6;
const TIMES_WORSE = 3;
/** It rests after this many bad results in a row, however its peers fare. */
const MAX_STRAIGHT_BAD = 10;
/** Doubtful results count once it has had this many with no good one between, while a peer had `PEER_GOOD` in a row. */
const MAX_STRAIGHT_DOUBTFUL = 6;
const PEER_GOOD = 3;
/** After this many results in a row that were not good, it is suspect. */
const SUSPECT_AFTER = 3;
const FIRST_REST_MS = 5000;
const LONGEST_REST_MS = 20_000;
const TESTS_TO_PASS = 3;

interface Rest {
  lengthMs: number;
  endsAt: number;
  testsPassed: number;
}

/** How one attempt went. */
export interface AttemptResult {
  result: NonNullable<ReplicaResult>;
  /** Its place in the order in which the upstream's attempts were sent, and that of the latest. */
  choice: number;
  latestChoice: number;
  wasTest: boolean;
}

/** Whether a replica should get traffic. It is judged against its peers, since trouble that all share is no fault of one. */
export class ReplicaHealth {
  /** Whoever is testing it right now. */
  tester: object | null = null;
  /** It has asked not to be sent anything before this. */
  busyUntil = Number.NEGATIVE_INFINITY;
  /** True for each bad one, oldest first. */
  #results: boolean[] = [];
  #rest: Rest | null = null;
  /** When the latest test was sent. The next is timed from then, so a test that hangs does not put it off. */
  #testedAt = 0;
  #straightGood = 0;
  #latestGoodChoice = 0;
  /** Its results since the last good one, and the latest choice when they began. */
  #slump: { length: number; sinceChoice: number } | null = null;

  get resting(): boolean {
    return this.#rest !== null;
  }

  get suspect(): boolean {
    return (this.#slump?.length ?? 0) >= SUSPECT_AFTER;
  }

  isDueForTest(now: number): boolean {
    return this.#rest !== null && this.tester === null && now >= Math.max(this.#rest.endsAt, this.busyUntil);
  }

  beginTest(tester: object, now: number): void {
    this.tester = tester;
    this.#testedAt = now;
  }

  /**
   * `peers` are the other replicas that are awake. With none and no standby, it must stay awake too.
   * Returns whether its peers have shown a doubtful result to be its own fault.
   */
  note(attempt: AttemptResult, peers: readonly ReplicaHealth[], hasStandby: boolean, now: number): boolean {
    const { result, choice, latestChoice, wasTest } = attempt;
    if (result === 'good') {
      this.#straightGood++;
      this.#latestGoodChoice = Math.max(this.#latestGoodChoice, choice);
      this.#slump = null;
    } else {
      this.#straightGood = 0;
      this.#slump ??= { length: 0, sinceChoice: latestChoice };
      this.#slump.length++;
    }
    const atFault = result === 'doubtful' && this.#failsAlone(peers);
    if (wasTest) {
      // With no peer to compare it with, a doubtful result shows nothing.
      if (result !== 'doubtful' || peers.length > 0) this.#noteTest(atFault || result === 'bad');
    } else if (!this.resting) {
      // What was sent before a rest began says nothing new.
      if (atFault) this.#beginRest(FIRST_REST_MS, now);
      else if (result !== 'doubtful') this.#count(result === 'bad', peers, hasStandby, now);
    }
    return atFault;
  }

  /** Only what a peer was sent after the slump began counts: before, the requests themselves may have been better. */
  #failsAlone(peers: readonly ReplicaHealth[]): boolean {
    const slump = this.#slump;
    if (slump === null || slump.length < MAX_STRAIGHT_DOUBTFUL) return false;
    return peers.some(
      (peer) => peer.#straightGood >= PEER_GOOD && peer.#latestGoodChoice > slump.sinceChoice,
    );
  }

  #count(bad: boolean, peers: readonly ReplicaHealth[], hasStandby: boolean, now: number): void {
    if (this.#results.push(bad) > WINDOW) this.#results.shift();
    if (!bad || (peers.length === 0 && !hasStandby)) return;
    const badCount = countBad(this.#results);
    const straight = this.#results.length - 1 - this.#results.lastIndexOf(false);
    const ofPeers = peers.flatMap((peer) => peer.#results);
    const farWorse = badCount * ofPeers.length >= TIMES_WORSE * countBad(ofPeers) * this.#results.length;
    if (straight >= MAX_STRAIGHT_BAD || (badCount >= MIN_BAD && farWorse))
      this.#beginRest(FIRST_REST_MS, now);
  }

  #noteTest(bad: boolean): void {
    if (this.#rest === null) return;
    if (bad) this.#beginRest(Math.min(LONGEST_REST_MS, 2 * this.#rest.lengthMs), this.#testedAt);
    else if (++this.#rest.testsPassed >= TESTS_TO_PASS) this.wake();
  }

  wake(): void {
    this.#rest = null;
    this.#results = [];
  }

  #beginRest(lengthMs: number, from: number): void {
    this.#rest = { lengthMs, endsAt: from + lengthMs, testsPassed: 0 };
  }
}

function countBad(results: readonly boolean[]): number {
  return results.filter(Boolean).length;
}
