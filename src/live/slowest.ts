import { type RequestMeasure, sampleOf } from '../core/samples.ts';
import type { LoggedRequest } from '../log/logged-line.ts';

/** A failed request counts at the time it had waited. One that is not timed, such as a socket, comes last. */
export function bySlowest(measure: RequestMeasure): (a: LoggedRequest, b: LoggedRequest) => number {
  const waitOf = (request: LoggedRequest): number => sampleOf(request, measure, 0) ?? -1;
  return (a, b) => waitOf(b) - waitOf(a) || (b.totalMs ?? 0) - (a.totalMs ?? 0);
}
