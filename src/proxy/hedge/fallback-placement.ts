import type { Placement } from '../replicas/replica-set.ts';
import type { Outgoing } from '../sending.ts';

/** A test of a resting upstream may fail. For this long after a request that could be rescued, the next such is awaited. */
const AWAIT_RESCUABLE_MS = 5000;

/** What the upstream's fallback changes in a request's placement. `responseId` is the stored reply that it names. */
export function fallbackPlacement(outgoing: Outgoing, responseId: string | undefined): Partial<Placement> {
  const { request, description, body, context } = outgoing;
  const { fallback, load } = request.route;
  if (fallback === null) return {};
  const isCall = request.dialect !== null;
  const mayGo =
    description !== null &&
    body.kept &&
    fallback.admits(request) &&
    (!isCall || fallback.serves(description.model, request));
  const holdsIt = holderOfState(outgoing, responseId) === fallback.load;
  if (holdsIt) return { required: mayGo ? fallback.load : undefined };
  if (!mayGo || !isCall || responseId !== undefined || description.storedState !== 'none') return {};

  const now = context.clock.now();
  if (description.repeatable) load.rescuableAt = now;
  return {
    mayUseStandby: true,
    mayTest: description.repeatable || now > load.rescuableAt + AWAIT_RESCUABLE_MS,
  };
}

/** Nothing is ever uploaded to the fallback, so it can hold only its own replies. */
function holderOfState(
  { request, description }: Outgoing,
  responseId: string | undefined,
): Placement['required'] {
  const { replicas } = request.route.load;
  if (responseId !== undefined) return replicas.byResponseId.get(responseId);
  if (description?.storedState !== 'replies') return undefined;
  const { preferred, lastResort } = replicas.leaningOf(description.conversation, false);
  return preferred ?? lastResort;
}
