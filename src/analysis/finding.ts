export interface Finding {
  kind:
    | 'incident'
    | 'promptCache'
    | 'proxyPause'
    | 'serverQueue'
    | 'prefill'
    | 'slowTool'
    | 'inversion'
    | 'concentration'
    | 'phase'
    | 'heavyTail'
    | 'retries'
    | 'projection';
  text: string;
  /** What the slow requests of a concentration or an incident share, such as `model` or `cacheMiss`. */
  factor?: string;
  /** For an incident: the factor's value, and when the first and the last troubled request began. For a slow tool: its name. */
  name?: string;
  from?: string;
  to?: string;
  /** How many requests an incident, a broken cache, the proxy's pauses or retries concern. */
  requests?: number;
}
