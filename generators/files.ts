import { stringify } from 'yaml';
import { configJsonSchema } from '../src/config/json-schema.ts';
import { overviewDashboard, stallsDashboard } from './dashboards.ts';
import { ruleFile } from './rules.ts';

const json = (value: unknown): string => `${JSON.stringify(value, null, 2)}\n`;

/** Every committed file that is made from code, by its path in the project. */
export function generatedFiles(): Record<string, string> {
  const notice = '# Made by `npm run generate` from generators/rules.ts. Runbooks: docs/alerts.md.\n';
  return {
    'grafana/tailspan.json': json(overviewDashboard()),
    'grafana/tailspan-stalls.json': json(stallsDashboard()),
    'config/alerts.yml': notice + stringify(ruleFile(), { lineWidth: 0 }),
    'config/tailspan.schema.json': json(configJsonSchema()),
  };
}
