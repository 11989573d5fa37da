/** What all uploads together may read in one round of the event loop. Node would read two megabytes from each socket. */
const BYTES_PER_ROUND = 512 * 1024;
/** Node accepts one connection a round, so rounds are kept shorter still while connections are arriving. */
const BYTES_PER_ROUND_WHILE_ACCEPTING = 128 * 1024;
/** Until uploads queue up, a round takes one read of a socket, since a token waits for all that its round measures. */
const BYTES_PER_ROUND_UNQUEUED = 32 * 1024;
const QUEUED_UPLOADS = 4;
/** A socket that is told to pause has by then been read once more. */
const LEAST_BYTES_PER_UPLOAD = 128 * 1024;

/** Pauses uploads that come too fast and resumes them in order, so that they keep no token and no new connection waiting. */
export class UploadBrake {
  readonly #waiting: (() => void)[] = [];
  #bytes = 0;
  #limit = BYTES_PER_ROUND_UNQUEUED;
  #accepted = false;
  #roundEndAwaited = false;

  /** Counts bytes that were read. False once their upload should pause and `wait`. */
  spend(bytes: number): boolean {
    this.#bytes += bytes;
    // Less than this is not worth asking Node for the end of the round, so it is carried into the next.
    if (this.#bytes >= BYTES_PER_ROUND_UNQUEUED) this.#awaitRoundEnd();
    return this.#bytes < this.#limit;
  }

  /** `resume` is called in a later round, after those who were waiting already. */
  wait(resume: () => void): void {
    this.#waiting.push(resume);
    this.#awaitRoundEnd();
  }

  noteConnection(): void {
    this.#accepted = true;
    this.#awaitRoundEnd();
  }

  #awaitRoundEnd(): void {
    if (!this.#roundEndAwaited) setImmediate(this.#onRoundEnd);
    this.#roundEndAwaited = true;
  }

  readonly #onRoundEnd = (): void => {
    this.#roundEndAwaited = false;
    this.#bytes = 0;
    if (this.#waiting.length < QUEUED_UPLOADS) this.#limit = BYTES_PER_ROUND_UNQUEUED;
    else this.#limit = this.#accepted ? BYTES_PER_ROUND_WHILE_ACCEPTING : BYTES_PER_ROUND;
    if (this.#accepted || this.#waiting.length > 0) this.#awaitRoundEnd();
    this.#accepted = false;
    for (const resume of this.#waiting.splice(0, Math.ceil(this.#limit / LEAST_BYTES_PER_UPLOAD))) resume();
  };
}
