/** In the order in which they are told: first what broke, then what is always so, with known causes before correlations. */
export const FINDING_KINDS = [
  'incident',
  'promptCache',
  'serverQueue',
  'slowTool',
  'prefill',
  'proxyPause',
  'concentration',
  'inversion',
  'retries',
] as const;

/** For each kind of finding, the most that noise may produce it, all of its comparisons together. */
export const ALPHA = 0.002;

export interface Finding {
  kind: (typeof FINDING_KINDS)[number];
  text: string;
  /** What the requests of a concentration or an incident share, such as `replica`. */
  factor?: string;
  /** For an incident: the factor's value, and when the first and the last troubled request began. For a slow tool: its name. */
  name?: string;
  from?: string;
  to?: string;
  /** How many requests it concerns. */
  requests?: number;
}
