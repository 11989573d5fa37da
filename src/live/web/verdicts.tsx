import type { JSX } from 'preact';
import type { ShareVerdict, Verdict } from '../../analysis/verdicts.ts';
import { formatCount, formatDuration, formatShare } from '../../core/format.ts';
import type { ModelTail, Tails } from '../views.ts';
import { Badge, type Tone } from './badge.tsx';
import { share } from './track.tsx';
import { formatName, MEASURE_NAMES } from './words.ts';

const TONES: Record<Verdict['verdict'], Tone> = { ok: 'good', over: 'bad', thin: 'quiet' };

/** A request that stalled and never finished would have taken longer than it had waited, hence `≥`. */
function latencyText({ quantile, value, atLeast, limit }: Verdict): string {
  return `${quantile} ${atLeast ? '≥ ' : ''}${formatDuration(value)} of ${formatDuration(limit)}`;
}

function shareText({ measure, value, limit }: ShareVerdict): string {
  return `${formatShare(value)} ${measure}, of ${formatShare(limit)} allowed`;
}

/** The limit is always in the middle, so that rows can be compared at a glance. */
export function Gauge({ row: { verdict, figures } }: { row: ModelTail }): JSX.Element | null {
  if (!verdict?.n) return null;
  const { value, atLeast, limit, n, budget } = verdict;
  return (
    <span class={`gauge ${TONES[verdict.verdict]}`} title={`Budget ${formatName(budget)}`}>
      <span class="track">
        <i style={{ width: share(atLeast ? 2 * limit : (value ?? 0), 2 * limit) }} />
        <i class="limit" />
      </span>
      <span class="note">
        {latencyText(verdict)}
        {n < (figures?.n ?? 0) && <div>latest {formatCount(n)} only</div>}
      </span>
    </span>
  );
}

export function ModelVerdicts({ row: { verdict, sharesOver } }: { row: ModelTail }): JSX.Element {
  return (
    <span class="badges">
      {verdict && <Badge tone={TONES[verdict.verdict]}>{verdictText(verdict)}</Badge>}
      {sharesOver.map((over) => (
        <Badge key={over.measure} tone="bad">
          {shareText(over)}
        </Badge>
      ))}
      {verdict === null && sharesOver.length === 0 && <span class="note">no objective</span>}
    </span>
  );
}

function verdictText({ verdict, overBy, atLeast, n }: Verdict): string {
  const over = atLeast || overBy === null ? 'over: unfinished' : `over by ${formatDuration(overBy)}`;
  return { ok: 'ok', over, thin: n === 0 ? 'no samples' : `thin: n = ${n}` }[verdict];
}

/** Every objective that has a sample, over all of its budget's models, as `check` judges it. */
export function Budgets({ tails: { verdicts, shares } }: { tails: Tails }): JSX.Element | null {
  const judged = [
    ...verdicts.map((each) => ({
      ...each,
      text: `${MEASURE_NAMES[each.measure].toLowerCase()} ${latencyText(each)}`,
    })),
    ...shares.map((each) => ({ ...each, text: shareText(each) })),
  ].filter(({ n }) => n > 0);
  if (judged.length === 0) return null;
  return (
    <ul class="budgets" aria-label="Budgets">
      {judged.map(({ budget, text, verdict, n }) => (
        <li key={`${budget} ${text}`} title={`Of ${formatCount(n)} samples, from all of the budget's models`}>
          <Badge tone={TONES[verdict]}>{verdict}</Badge> <b>{formatName(budget)}</b> {text}
        </li>
      ))}
    </ul>
  );
}
