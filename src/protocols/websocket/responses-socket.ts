// OpenAI's Responses API over a WebSocket: the events of the HTTP stream, in lanes that each work in order.
import { nameOf } from '../../core/text.ts';
import { openaiErrorBody } from '../dialects/openai.ts';
import { openaiResponses } from '../dialects/openai-responses.ts';
import { willReason } from '../dialects/reasoning.ts';
import { isUnhurried, offersTools } from '../dialects/slow-work.ts';
import { type Fields, fields, text } from '../dialects/values.ts';
import {
  promptlessFacts,
  type SlowWork,
  type SocketProtocol,
  type SocketTurn,
  type TurnFollower,
  type TurnOpener,
} from './protocol.ts';

const ENDING = /^(?:response\.(?:completed|incomplete|failed|cancelled|done|error)|error)$/;
/** The server's answers to the client's other messages. */
const NOT_OF_A_TURN = /^response\.(?:steer|inject)\b/;
const DEFAULT_LANE = '';

export const responsesSocket: SocketProtocol = {
  dialect: openaiResponses,
  follow: (turns, query) => new ResponsesFollower(turns, nameOf(query.get('model'))),
  errorMessage: (error, { lane }) => ({
    type: 'error',
    status: error.status,
    // The SDK's types have the code at the top level, while the server nests it.
    code: error.code,
    message: error.message,
    ...openaiErrorBody(error),
    ...(lane === DEFAULT_LANE ? {} : { stream_id: lane }),
  }),
};

interface Lane {
  /** The first is running. A lane with none is forgotten. */
  turns: SocketTurn[];
  responseId: string | null;
}

class ResponsesFollower implements TurnFollower {
  readonly userSpeaks = false;
  readonly #opener: TurnOpener;
  readonly #lanes = new Map<string, Lane>();
  #serverNamesLanes = false;
  #model: string | null;
  #slowWork: SlowWork = { reasoning: false };
  #lastEndedId: string | null = null;
  /** The lane whose response was steered, where the server opens a successor before any turn that waits. */
  #steeredLane: string | null = null;

  constructor(opener: TurnOpener, model: string | null) {
    this.#model = model;
    this.#opener = opener;
  }

  fromClient(message: Fields): void {
    if (message.type !== 'response.create') return;
    const name = nameOf(message.stream_id) ?? DEFAULT_LANE;
    const lane = this.#lane(name);
    const asked = openaiResponses.request(message, '');
    const model = asked.model ?? this.#model;
    // Tools that were declared in the conversation stay with it.
    const keepsTools =
      Boolean(asked.previousResponseId) && !('tools' in message) && this.#slowWork.wholeOutput;
    this.#model = model;
    this.#slowWork = {
      reasoning: willReason(message, model),
      wholeOutput: keepsTools || offersTools(message),
      unhurried: isUnhurried(message),
    };
    const facts = { ...promptlessFacts(model, this.#slowWork), ...asked, model };
    const turn = this.#opener.open({ facts, lane: name, generatesNothing: message.generate === false });
    if (lane.turns.push(turn) > 1) turn.suspend();
  }

  fromServer(message: Fields): void {
    const type = text(message.type);
    if (type !== 'error' && (!type.startsWith('response.') || NOT_OF_A_TURN.test(type))) return;
    const response = fields(message.response);
    const responseId = nameOf(response.id);
    const name = this.#laneNameOf(message);
    if (type === 'response.created') this.#onCreated(name, response);
    const lane = this.#lanes.get(name);
    // `response.failed` may repeat an `error` that has ended its turn already.
    if (lane === undefined || (responseId !== null && responseId === this.#lastEndedId && !lane.responseId))
      return;
    lane.turns[0]?.read(message);
    if (!ENDING.test(type)) return;
    this.#lastEndedId = lane.responseId;
    lane.responseId = null;
    lane.turns.shift()?.end();
    if (lane.turns.length === 0) this.#lanes.delete(name);
    else if (fields(response.incomplete_details).reason === 'steered') this.#steeredLane = name;
    else lane.turns[0]?.proceed();
  }

  #onCreated(name: string, response: Fields): void {
    const lane = this.#lane(name);
    const steered = this.#steeredLane === name;
    if (steered) this.#steeredLane = null;
    if (steered || lane.turns.length === 0) {
      const facts = promptlessFacts(this.#model ?? nameOf(response.model), this.#slowWork);
      lane.turns.unshift(this.#opener.open({ facts, lane: name, continuesTask: true }));
    }
    lane.responseId = nameOf(response.id);
    this.#lastEndedId = null;
  }

  /** A server that knows nothing of lanes answers in the order of asking. */
  #laneNameOf(message: Fields): string {
    const named = nameOf(message.stream_id);
    this.#serverNamesLanes ||= named !== null;
    if (this.#serverNamesLanes || this.#lanes.has(DEFAULT_LANE)) return named ?? DEFAULT_LANE;
    const [oldest = DEFAULT_LANE] = this.#lanes.keys();
    return oldest;
  }

  #lane(name: string): Lane {
    const lane = this.#lanes.get(name) ?? { turns: [], responseId: null };
    this.#lanes.set(name, lane);
    return lane;
  }
}
