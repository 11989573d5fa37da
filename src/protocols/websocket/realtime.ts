// OpenAI's Realtime API. A turn is one response, from the client's `response.create` or the end of the user's speech.

import type { OutputKind } from '../../core/signals.ts';
import { nameOf } from '../../core/text.ts';
import type { Dialect } from '../dialects/dialect.ts';
import { openaiErrorBody, readOpenaiUsage } from '../dialects/openai.ts';
import { expectResultOf } from '../dialects/openai-response-items.ts';
import { willReason } from '../dialects/reasoning.ts';
import { errorCodeIn, type ReplyTracker } from '../dialects/reply-tracker.ts';
import { offersTools } from '../dialects/slow-work.ts';
import { type Fields, fields, isFields, text } from '../dialects/values.ts';
import {
  promptlessFacts,
  type SocketProtocol,
  type SocketTurn,
  type TurnFollower,
  type TurnOpener,
} from './protocol.ts';

/** The beta's names lack `output_`. */
const SOUND = /^response\.(?:output_)?audio\.delta$/;
const TRANSCRIPT = /^response\.(?:output_)?audio_transcript\.delta$/;
/** The codes and parameters of errors that concern some other message than a `response.create`. */
const OTHER_SUBJECT =
  /^(?:session|item|audio|input_audio|output_audio|response_cancel|content_index|previous_item)/;

const openaiRealtime: Dialect = {
  api: 'openai.realtime',
  path: /\/realtime$/,
  request: () => ({}),
  event(payload, reply) {
    const type = text(payload.type);
    const item = fields(payload.item);
    if (type.endsWith('.delta')) {
      reply.output(kindOf(type), payload.delta);
    } else if (type === 'response.output_item.added' && item.type !== 'message') {
      expectResultOf(item, reply);
      reply.toolOutput(item.name);
      reply.open(payload.output_index);
    } else if (type === 'response.output_item.done') {
      reply.close(payload.output_index);
    } else if (isFields(payload.response)) {
      reply.identify(payload.response.id, payload.response.model);
      if (type === 'response.done') readEnding(payload.response, reply);
    }
    return true;
  },
  whole: () => false,
  errorBody: openaiErrorBody,
};

/** A transcript shows that the sound goes on. Its words say nothing of the sound's tokens or pace. */
function kindOf(deltaType: string): OutputKind {
  if (deltaType.includes('audio')) return 'audio';
  return deltaType.includes('_call') ? 'tool' : 'answer';
}

function readEnding(response: Fields, reply: ReplyTracker): void {
  const usage = fields(response.usage);
  const { reason, error } = fields(response.status_details);
  const details = {
    input_tokens_details: usage.input_token_details,
    output_tokens_details: usage.output_token_details,
  };
  readOpenaiUsage({ ...details, ...usage }, reply);
  if (response.status === 'failed') reply.error(errorCodeIn(error) ?? 'failed');
  // In other APIs it is the server that cancels, and that is a failure.
  else reply.finish(reason || (response.status === 'cancelled' ? 'interrupted' : response.status));
  reply.terminal();
}

export const realtimeSocket: SocketProtocol = {
  dialect: openaiRealtime,
  follow: (turns, query) =>
    new RealtimeFollower(turns, nameOf(query.get('model') ?? query.get('deployment'))),
  errorMessage: (error) => ({ type: 'error', event_id: 'event_tailspan', ...openaiErrorBody(error) }),
};

interface RealtimeTurn {
  turn: SocketTurn;
  /** Null until the server has created the response. */
  responseId: string | null;
  /** That of the client's `response.create`. */
  eventId: string | null;
  spoken: boolean;
  /** It runs beside the conversation. */
  outOfBand: boolean;
  sawSound: boolean;
}

class RealtimeFollower implements TurnFollower {
  userSpeaks = false;
  readonly #opener: TurnOpener;
  #turns: RealtimeTurn[] = [];
  #model: string | null;
  #reasoning = false;
  #hasTools = false;
  #answersSpeech = true;
  #speechInterrupts = true;
  #toolResultCame = false;

  constructor(opener: TurnOpener, model: string | null) {
    this.#opener = opener;
    this.#model = model;
  }

  fromClient(message: Fields): void {
    if (message.type === 'session.update') {
      this.#readSession(fields(message.session));
    } else if (message.type === 'conversation.item.create') {
      this.#toolResultCame ||= fields(message.item).type === 'function_call_output';
    } else if (message.type === 'response.cancel') {
      const id = nameOf(message.response_id);
      this.#turns.find((entry) => (id === null ? !entry.outOfBand : entry.responseId === id))?.turn.suspend();
    } else if (message.type === 'response.create') {
      const asked = fields(message.response);
      const outOfBand = asked.conversation === 'none';
      // An app that also asks for the answer to speech gets only one.
      if (!outOfBand && this.#waitingSpeech() !== undefined) return;
      this.#open({ eventId: nameOf(message.event_id), outOfBand }, asked);
    }
  }

  fromServer(message: Fields): void {
    const type = text(message.type);
    if (type.startsWith('response.')) {
      this.#onResponseEvent(type, message);
    } else if (type === 'input_audio_buffer.speech_started') {
      this.userSpeaks = true;
      const superseded = this.#waitingSpeech();
      if (superseded !== undefined) this.#remove(superseded).withdraw();
      if (this.#speechInterrupts) for (const { turn } of this.#inConversation()) turn.suspend();
    } else if (type === 'input_audio_buffer.speech_stopped') {
      this.userSpeaks = false;
      const busy = !this.#speechInterrupts && this.#inConversation().length > 0;
      // The server has had the whole of the speech in which to cancel them.
      for (const { turn } of this.#inConversation()) turn.proceed();
      if (this.#answersSpeech && !busy && this.#waitingSpeech() === undefined) this.#open({ spoken: true });
    } else if (type === 'input_audio_buffer.committed' || type === 'input_audio_buffer.cleared') {
      this.userSpeaks = false;
    } else if (type === 'session.created' || type === 'session.updated') {
      this.#readSession(fields(message.session));
    } else if (type.startsWith('transcription_session.')) {
      this.#answersSpeech = false;
    } else if (type === 'error') {
      this.#onError(message);
    }
  }

  #onResponseEvent(type: string, message: Fields): void {
    const response = fields(message.response);
    const id = nameOf(message.response_id ?? response.id);
    const known = this.#turns.find(
      ({ responseId }) => responseId !== null && responseId === (id ?? responseId),
    );
    const entry =
      type === 'response.created' ? this.#onCreated(response) : (known ?? this.#unannounced(type));
    if (entry === undefined) return;
    entry.responseId ??= id ?? '';
    entry.sawSound ||= SOUND.test(type) && Boolean(message.delta);
    // The transcript runs ahead of the sound, and the listener is still waiting.
    if (!entry.sawSound && TRANSCRIPT.test(type)) return;
    entry.turn.read(message);
    if (type === 'response.done') this.#remove(entry).end();
  }

  /** The server creates responses in the order of asking, and by itself after a long silence. */
  #onCreated(response: Fields): RealtimeTurn {
    const waiting = this.#turns.filter(({ responseId }) => responseId === null);
    const outOfBand = response.conversation_id === null;
    return waiting.find((entry) => entry.outOfBand === outOfBand) ?? waiting[0] ?? this.#open({ outOfBand });
  }

  /** Some servers that copy the API leave `response.created` out. */
  #unannounced(type: string): RealtimeTurn | undefined {
    const provesResponse = type.endsWith('.delta') || type === 'response.done';
    return provesResponse ? this.#turns.find(({ responseId }) => responseId === null) : undefined;
  }

  /** Only a refusal to create a response ends a turn. One that has begun reports its failure in `response.done`. */
  #onError(message: Fields): void {
    const { event_id, code, param } = fields(message.error);
    const eventId = nameOf(event_id);
    if (eventId === null && (OTHER_SUBJECT.test(text(code)) || OTHER_SUBJECT.test(text(param)))) return;
    const waiting = this.#turns.filter(({ responseId }) => responseId === null);
    const refused = waiting.find((entry) => entry.eventId === eventId) ?? (eventId ? undefined : waiting[0]);
    if (refused === undefined) return;
    refused.turn.read(message);
    this.#remove(refused).end();
  }

  #readSession(session: Fields): void {
    const detection = fields(fields(session.audio).input).turn_detection ?? session.turn_detection;
    this.#model ??= nameOf(session.model);
    if ('reasoning' in session) this.#reasoning = willReason(session, this.#model);
    if ('tools' in session) this.#hasTools = offersTools(session);
    if (isFields(detection)) {
      this.#answersSpeech = detection.create_response !== false;
      this.#speechInterrupts = detection.interrupt_response !== false;
    }
    if (session.type === 'transcription') this.#answersSpeech = false;
  }

  #inConversation(): RealtimeTurn[] {
    return this.#turns.filter(({ outOfBand }) => !outOfBand);
  }

  #waitingSpeech(): RealtimeTurn | undefined {
    return this.#turns.find(({ spoken, responseId }) => spoken && responseId === null);
  }

  #open(cause: Partial<RealtimeTurn>, asked: Fields = {}): RealtimeTurn {
    // A request that the server dropped would otherwise take the next one's response, and so on for ever.
    for (const earlier of cause.outOfBand ? [] : this.#inConversation())
      if (earlier.responseId === null && earlier.turn.hasStalled) this.#remove(earlier).withdraw();
    const facts = promptlessFacts(this.#model, {
      reasoning: this.#reasoning || willReason(asked, this.#model),
      wholeOutput: 'tools' in asked ? offersTools(asked) : this.#hasTools,
    });
    const turn = this.#opener.open({ facts, continuesTask: this.#toolResultCame && !cause.outOfBand });
    const entry = {
      turn,
      responseId: null,
      eventId: null,
      spoken: false,
      outOfBand: false,
      sawSound: false,
      ...cause,
    };
    this.#toolResultCame &&= entry.outOfBand;
    this.#turns.push(entry);
    return entry;
  }

  #remove(entry: RealtimeTurn): SocketTurn {
    this.#turns = this.#turns.filter((other) => other !== entry);
    return entry.turn;
  }
}
