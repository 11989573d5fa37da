import type { JSX } from 'preact';
import type { ShareVerdict, Verdict } from '../../analysis/verdicts.ts';
import { formatCount, formatDuration } from '../../core/format.ts';
import type { Tails } from '../views.ts';
import { Badge, type Tone } from './badge.tsx';
import { share } from './track.tsx';
import { formatName, formatPercent, MEASURE_NAMES } from './words.ts';

const TONES: Record<Verdict['verdict'], Tone> = { ok: 'good', over: 'bad', thin: 'quiet' };

/** A request that stalled and never finished would have taken longer than it had waited. */
function formatValue({ value, atLeast }: Verdict): string {
  return (atLeast ? '≥ ' : '') + formatDuration(value);
}

/** The limit is always in the middle, so that rows can be compared at a glance. */
export function Gauge({ verdict, samples }: { verdict: Verdict; samples: number }): JSX.Element {
  const { quantile, value, atLeast, limit, n, budget } = verdict;
  return (
    <span class={`gauge ${TONES[verdict.verdict]}`} title={`Budget ${formatName(budget)}`}>
      <span class="track">
        <i style={{ width: share(atLeast ? 2 * limit : (value ?? 0), 2 * limit) }} />
        <i class="limit" />
      </span>
      <span>
        {quantile} {formatValue(verdict)} of {formatDuration(limit)}
        {n < samples && <em>latest {formatCount(n)} only</em>}
      </span>
    </span>
  );
}

export function VerdictBadge({
  verdict: { verdict, overBy, atLeast, n },
}: {
  verdict: Verdict;
}): JSX.Element {
  const over = atLeast || overBy === null ? 'over: unfinished' : `over by ${formatDuration(overBy)}`;
  return (
    <Badge tone={TONES[verdict]}>
      {{ ok: 'ok', over, thin: n === 0 ? 'no samples' : `thin: n = ${n}` }[verdict]}
    </Badge>
  );
}

export function ShareBadge({ verdict: { measure, value, limit } }: { verdict: ShareVerdict }): JSX.Element {
  return (
    <Badge tone="bad">
      {formatPercent(value)} {measure}, over {formatPercent(limit)}
    </Badge>
  );
}

/** Every objective that has a sample, over all of its budget's models, as `check` judges it. */
export function Budgets({ tails: { verdicts, shares } }: { tails: Tails }): JSX.Element | null {
  const cards = [
    ...verdicts.map((verdict) => ({
      ...verdict,
      subject: `${MEASURE_NAMES[verdict.measure].toLowerCase()} ${verdict.quantile}`,
      value: formatValue(verdict),
      limit: formatDuration(verdict.limit),
    })),
    ...shares.map((verdict) => ({
      ...verdict,
      subject: verdict.measure,
      value: formatPercent(verdict.value),
      limit: formatPercent(verdict.limit),
    })),
  ].filter(({ n }) => n > 0);
  if (cards.length === 0) return null;
  return (
    <ul class="verdicts" aria-label="Budgets">
      {cards.map(({ budget, subject, value, limit, verdict, n }) => (
        <li key={`${budget} ${subject}`}>
          <span>
            <strong>{formatName(budget)}</strong> {subject}
          </span>
          <span>n = {formatCount(n)}</span>
          <span>
            <b>{value}</b> of {limit}
          </span>
          <Badge tone={TONES[verdict]}>{verdict}</Badge>
        </li>
      ))}
    </ul>
  );
}
