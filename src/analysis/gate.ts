import { counted } from '../core/format.ts';
import type { Report } from './report.ts';
import { MIN_VERDICT_SAMPLES, type Verdict } from './verdicts.ts';

export interface Gate {
  result: Verdict['verdict'];
  /** One sentence that says why. */
  reason: string;
}

/** Over beats thin, and thin is not a pass: the gate opens only on evidence. */
export function gateOf(report: Report): Gate {
  const { requests, stages } = report;
  // A cache that is cold in a test run is no regression, unless it shows in the times.
  const differences = report.differences?.filter(({ measure }) => measure !== 'cachedShare');
  const verdicts = [...report.verdicts, ...report.shares];
  const over = verdicts.filter(({ verdict }) => verdict === 'over').length;
  const thin = verdicts.filter(({ verdict }) => verdict === 'thin').length;
  const worse = differences?.filter(({ change }) => change === 'worse').length ?? 0;
  const compared = differences?.some(({ measure, change }) => measure !== 'failures' && change !== 'thin');
  const objectives = counted(verdicts.length, 'objective');
  const gate = (result: Gate['result'], ...reasons: (string | false | undefined)[]): Gate => ({
    result,
    reason: `${reasons.filter(Boolean).join(', and ')}.`,
  });

  if (over + worse > 0) {
    return gate(
      'over',
      over > 0 && `${over} of ${objectives} over budget`,
      worse > 0 && `${counted(worse, 'regression')} against the baseline`,
    );
  }
  if (requests === 0 && stages.length === 0) return gate('thin', 'there are no requests to judge');
  if (thin > 0) {
    const few = verdicts.every(({ verdict, n }) => verdict !== 'thin' || n < MIN_VERDICT_SAMPLES);
    return gate(
      'thin',
      `${thin} of ${objectives} with ${few ? `under ${MIN_VERDICT_SAMPLES}` : 'too few'} samples`,
    );
  }
  if (!differences && verdicts.length === 0) return gate('thin', 'no request has a budget with an objective');
  if (differences && !compared) {
    return gate('thin', `no group has ${MIN_VERDICT_SAMPLES} samples both here and in the baseline`);
  }
  return gate(
    'ok',
    verdicts.length > 0 && `${objectives} met`,
    compared && 'nothing worse than the baseline',
  );
}
