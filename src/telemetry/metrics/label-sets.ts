// Keeps the number of series bounded, whatever names the traffic brings.
import type { RequestRecord } from '../../core/record.ts';
import type { LabelLimits } from '../../core/settings.ts';
import { printable } from '../../core/text.ts';
import { operationOf } from '../conventions.ts';
import type { Labels } from './histogram.ts';

const MAX_LABEL_BYTES = 128;
const OTHER = 'other';

type CallNames = Pick<RequestRecord, 'api' | 'model' | 'app' | 'upstream'>;

/** The first names to prove themselves get a label value; the rest are "other". */
class LabelValues {
  readonly #values = new Map<string, string>();
  readonly #limit: number;

  constructor(limit: number) {
    this.#limit = limit;
  }

  valueOf(name: string | null, proven: boolean): string {
    if (name === null) return '';
    let value = this.#values.get(name);
    if (value !== undefined) return value;
    if (!proven || this.#values.size >= this.#limit) return OTHER;
    const text = printable(name);
    value = text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(MAX_LABEL_BYTES)).read);
    this.#values.set(name, value);
    return value;
  }
}

/** Gives each set of labels as one object, however often it is asked for. */
export class LabelSets {
  readonly #models: LabelValues;
  readonly #apps: LabelValues;
  readonly #stages: LabelValues;
  readonly #limit: number;
  /** Past the limit it grows only by sets whose every value comes from the config. */
  readonly #sets = new Map<string, Labels>();
  #named = 0;

  constructor(limits: LabelLimits) {
    this.#models = new LabelValues(limits.models);
    this.#apps = new LabelValues(limits.apps);
    this.#stages = new LabelValues(limits.stages);
    this.#limit = limits.labelSets;
  }

  /** `proven`: the upstream took the request up. Names that it refused use up no place. */
  forCall({ api, model, app, upstream }: CallNames, budget: string, proven: boolean): Labels {
    const labels = {
      gen_ai_request_model: this.#models.valueOf(model, proven),
      gen_ai_operation_name: operationOf(api),
      upstream: upstream ?? '',
      app: this.#apps.valueOf(app, proven),
      budget,
    };
    return this.#find(labels, ['gen_ai_request_model', 'app']);
  }

  forStage(stage: string, app: string | null, budget: string): Labels {
    const labels = { stage: this.#stages.valueOf(stage, true), app: this.#apps.valueOf(app, true), budget };
    return this.#find(labels, ['stage', 'app']);
  }

  #find(labels: Record<string, string>, fromTraffic: readonly string[]): Labels {
    const key = Object.values(labels).join('\n');
    const set = this.#sets.get(key);
    if (set !== undefined) return set;
    const named = fromTraffic.filter((name) => labels[name] !== '' && labels[name] !== OTHER);
    if (named.length > 0 && this.#named >= this.#limit) {
      for (const name of named) labels[name] = OTHER;
      return this.#find(labels, fromTraffic);
    }
    if (named.length > 0) this.#named++;
    this.#sets.set(key, labels);
    return labels;
  }
}
