import { renderCheck } from '../analysis/documents/report-document.ts';
import { gateOf } from '../analysis/gate.ts';
import { EXIT, UserError } from '../core/errors.ts';
import { analyse, type LogOptions, prepare } from './analyse.ts';
import { groupKeysOf } from './choices.ts';
import { print, printJson } from './output.ts';

const EXIT_CODES = { ok: EXIT.ok, over: EXIT.failure, thin: EXIT.thin };

export async function check(paths: string[], options: LogOptions & { by?: string }): Promise<number> {
  const by = options.by === undefined ? undefined : groupKeysOf(options.by);
  const analysis = await prepare(paths, options);
  const { budgets, baseline, earlier } = analysis.options;
  const judges = budgets?.some(({ objectives, max = {} }) => objectives.length + Object.keys(max).length > 0);
  if (!baseline && !earlier && !judges) {
    const remedy = budgets ? 'give a budget an objective, such as p95: { total: 8s }' : 'pass --config FILE';
    throw new UserError(`nothing to check: ${remedy}, or compare with --baseline FILE or --against 7d.`);
  }
  const { report } = await analyse(analysis.place, {
    ...analysis.options,
    by: by ?? (baseline?.by.length ? baseline.by : undefined),
    findings: false,
  });
  const gate = gateOf(report);
  await (options.json ? printJson({ ...report, ...gate }) : print(renderCheck(report, gate)));
  return EXIT_CODES[gate.result];
}
