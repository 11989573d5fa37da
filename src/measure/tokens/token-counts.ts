import { isTotalOnly } from '../../core/apis.ts';
import { guarded } from '../../core/guard.ts';
import type { RequestRecord } from '../../core/record.ts';
import type { ReplyTracker } from '../../protocols/dialects/reply-tracker.ts';
import type { MeterServices } from '../services.ts';
import { type OutputTally, speedOf } from '../speed.ts';
import type { PromptSampler } from './prompt-sampler.ts';
import type { TextSample } from './sample.ts';

/**
 * Estimates the counts that the provider left out, and derives the speed.
 * `done` is called at once unless the tokenizer is needed.
 */
export function settleTokenCounts(
  record: RequestRecord,
  { reply, tally }: { reply: ReplyTracker; tally: OutputTally },
  prompt: PromptSampler | null,
  { estimator, losses }: Pick<MeterServices, 'estimator' | 'losses'>,
  done: () => void,
): void {
  const finish = (): void => {
    record.tokensPerSecond = tally.partlyRead ? null : speedOf(record, tally, reply.sawWork);
    done();
  };
  // Without a sign of work in the reply, there is no telling whether the prompt was read at all.
  const understood = reply.finished || reply.responseModel !== null || reply.sawResult;
  const worked = reply.sawText || reply.sawAudio || (record.outcome === 'ok' && record.timed && understood);
  dropPlaceholders(record, reply, Boolean(worked));
  const input = worked && record.inputTokens === null ? (prompt?.sample() ?? null) : null;
  const generates = reply.sawText || (reply.finished && !reply.sawAudio && !isTotalOnly(record.api));
  const counted = reply.outputCountIsFinal && record.outputTokens !== null;
  // A turn's text tells nothing of the tokens of its sound, or of what we did not read.
  const allSeen = record.transport === 'http' || (reply.sawText && !reply.sawAudio && record.timed);
  const output = worked && generates && allSeen && !counted && !tally.partlyRead ? tally.text.sample() : null;
  if (input !== null && prompt?.shrunk) losses.unmeasured('overload');
  if (input === null && output === null) {
    finish();
    return;
  }
  const count = async (sample: TextSample | null): Promise<number | null> => {
    try {
      return sample && (await estimator.count(sample));
    } catch {
      losses.unmeasured('internal');
      return null;
    }
  };
  void Promise.all([count(input), count(output)]).then(([inputTokens, outputTokens]) => {
    if (inputTokens !== null) record.inputTokens = inputTokens;
    // An early count is a floor: it may include reasoning that we never saw.
    if (outputTokens !== null) record.outputTokens = Math.max(outputTokens, record.outputTokens ?? 0);
    if (inputTokens !== null || outputTokens !== null) record.tokenSource = 'estimated';
    guarded(losses, finish);
  });
}

/** A zero is no count where the reply shows that a prompt was read, or holds output. */
function dropPlaceholders(record: RequestRecord, reply: ReplyTracker, worked: boolean): void {
  if (worked && record.inputTokens === 0) record.inputTokens = null;
  if ((reply.sawText || reply.sawAudio) && record.outputTokens === 0) record.outputTokens = null;
  if ((record.inputTokens ?? record.outputTokens) === null) record.tokenSource = null;
}
