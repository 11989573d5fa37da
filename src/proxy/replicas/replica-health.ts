/** The latest results by which a replica is judged. */
const WINDOW = 20;
/** It rests at this many bad results among those, if its share of them is also `TIMES_WORSE` times its peers'. */
const MIN_BAD = 6;
const TIMES_WORSE = 3;
/** It rests after this many bad results in a row, however its peers fare. */
const MAX_STRAIGHT_BAD = 10;
const FIRST_REST_MS = 5000;
const LONGEST_REST_MS = 20_000;
const TESTS_TO_PASS = 3;

interface Rest {
  lengthMs: number;
  endsAt: number;
  testsPassed: number;
}

/** Whether a replica should get traffic. A bad result is a failure, a stall or a lost hedge. */
export class ReplicaHealth {
  /** Whoever is testing it right now. */
  tester: object | null = null;
  /** True for each bad one, oldest first. */
  #results: boolean[] = [];
  #rest: Rest | null = null;

  get resting(): boolean {
    return this.#rest !== null;
  }

  isDueForTest(now: number): boolean {
    return this.#rest !== null && this.tester === null && now >= this.#rest.endsAt;
  }

  /** `peers` are the other replicas that are awake. With none and no standby, it must stay awake too. */
  note(bad: boolean, peers: readonly ReplicaHealth[], hasStandby: boolean, now: number): void {
    // What was sent before the rest began says nothing new.
    if (this.resting) return;
    if (this.#results.push(bad) > WINDOW) this.#results.shift();
    if (!bad || (peers.length === 0 && !hasStandby)) return;
    const badCount = countBad(this.#results);
    const straight = this.#results.length - 1 - this.#results.lastIndexOf(false);
    const ofPeers = peers.flatMap((peer) => peer.#results);
    const farWorse = badCount * ofPeers.length >= TIMES_WORSE * countBad(ofPeers) * this.#results.length;
    if (straight >= MAX_STRAIGHT_BAD || (badCount >= MIN_BAD && farWorse))
      this.#beginRest(FIRST_REST_MS, now);
  }

  noteTest(bad: boolean, now: number): void {
    if (this.#rest === null) return;
    if (bad) this.#beginRest(Math.min(LONGEST_REST_MS, 2 * this.#rest.lengthMs), now);
    else if (++this.#rest.testsPassed >= TESTS_TO_PASS) this.wake();
  }

  wake(): void {
    this.#rest = null;
    this.#results = [];
  }

  #beginRest(lengthMs: number, now: number): void {
    this.#rest = { lengthMs, endsAt: now + lengthMs, testsPassed: 0 };
  }
}

function countBad(results: readonly boolean[]): number {
  return results.filter(Boolean).length;
}
