// Gemini's Live API. Its messages have no type and name no turn: their members and their order say what they are.
import { nameOf } from '../../core/text.ts';
import type { Dialect } from '../dialects/dialect.ts';
import { geminiGenerate, member, readGeminiPart, readGeminiUsage } from '../dialects/gemini.ts';
import { willReason } from '../dialects/reasoning.ts';
import { offersTools } from '../dialects/slow-work.ts';
import { type Fields, fields, isFields, list, oneOrMany, text } from '../dialects/values.ts';
import {
  promptlessFacts,
  type SlowWork,
  type SocketProtocol,
  type SocketTurn,
  type TurnFollower,
  type TurnOpener,
} from './protocol.ts';

/** The usage comes with `turnComplete`, which the server holds back until the sound has been played. */
const PLAYBACK_LIMIT_MS = 120_000;
/** How long the usage may follow a turn's last message. */
const USAGE_LIMIT_MS = 250;
const MAX_OPEN_CALLS = 128;

const geminiLive: Dialect = {
  api: 'gemini.live',
  path: /[./]BidiGenerateContent(?:Constrained)?$/,
  request: () => ({}),
  event(payload, reply) {
    const content = fields(payload.serverContent);
    for (const part of partsOf(content)) readGeminiPart(fields(part), reply);
    // It shows that the sound goes on. Its words say nothing of the sound's tokens or pace.
    reply.output('audio', fields(content.outputTranscription).text);
    for (const functionCall of callsOf(payload)) readGeminiPart({ functionCall }, reply);
    if (isFields(payload.usageMetadata)) {
      const usage = payload.usageMetadata;
      readGeminiUsage({ candidatesTokenCount: usage.responseTokenCount, ...usage }, reply);
    }
    reply.finish(finishReasonOf(payload));
    if (reply.finished) reply.terminal();
    return true;
  },
  whole: () => false,
  errorBody: geminiGenerate.errorBody,
};

export const geminiLiveSocket: SocketProtocol = {
  dialect: geminiLive,
  follow: (turns) => new LiveFollower(turns),
  failsByClosing: true,
};

const partsOf = (content: Fields): readonly unknown[] => list(fields(content.modelTurn).parts);
const callsOf = (message: Fields): readonly unknown[] => list(fields(message.toolCall).functionCalls);

/** The API has no finish reason, so the member that ends the model's output stands in for one. */
function finishReasonOf(message: Fields): string | null {
  const content = fields(message.serverContent);
  const reason = text(content.turnCompleteReason);
  if (reason !== '' && !reason.endsWith('_UNSPECIFIED')) return reason;
  if (callsOf(message).length > 0) return 'toolCall';
  const endings = ['interrupted', 'generationComplete', 'waitingForInput', 'turnComplete'];
  return endings.find((name) => content[name] === true) ?? null;
}

interface LiveTurn {
  turn: SocketTurn;
  /** `playing` lasts from the end of its output to its `turnComplete`. */
  phase: 'waiting' | 'generating' | 'playing';
  sawSound: boolean;
}

class LiveFollower implements TurnFollower {
  userSpeaks = false;
  readonly #opener: TurnOpener;
  /** The server's messages are for the first. */
  readonly #turns: LiveTurn[] = [];
  /** A turn that is over, but for its usage. */
  #settling: SocketTurn | null = null;
  /** The ids of the tool calls that the model is waiting for. */
  readonly #openCalls = new Set<string>();
  #model: string | null = null;
  #slowWork: SlowWork = { reasoning: false };
  #mayIgnoreSpeech = false;
  #inputInterrupts = true;
  /** The client's first content is an earlier conversation, which gets no answer. */
  #historyIsDue = false;

  constructor(opener: TurnOpener) {
    this.#opener = opener;
  }

  fromClient(message: Fields): void {
    const input = fields(member(message, 'realtimeInput'));
    const results = member(message, 'toolResponse');
    if (isFields(message.setup)) this.#readSetup(message.setup);
    if (member(input, 'activityStart')) this.#onSpeechStart();
    if (member(input, 'activityEnd')) this.#onSpeechEnd();
    else if (input.text && !this.userSpeaks) this.#ask();
    if (member(fields(member(message, 'clientContent')), 'turnComplete') === true) {
      if (!this.#historyIsDue) this.#ask();
      this.#historyIsDue = false;
    }
    if (isFields(results)) this.#onToolResults(oneOrMany(member(results, 'functionResponses')).map(fields));
  }

  fromServer(message: Fields): void {
    const { voiceActivityType, type } = fields(message.voiceActivity);
    // Vertex says `type`, and some models send a detection signal in place of either.
    const activity = text(
      voiceActivityType ?? type ?? fields(message.voiceActivityDetectionSignal).vadSignalType,
    );
    if (/(?:ACTIVITY_START|_SOS)$/.test(activity)) this.#onSpeechStart();
    if (/(?:ACTIVITY_END|_EOS)$/.test(activity)) this.#onSpeechEnd();
    for (const id of list(fields(message.toolCallCancellation).ids)) this.#openCalls.delete(nameOf(id) ?? '');
    for (const call of callsOf(message)) {
      const id = nameOf(fields(call).id);
      if (id !== null && this.#openCalls.size < MAX_OPEN_CALLS) this.#openCalls.add(id);
    }
    if (partsOf(fields(message.serverContent)).length > 0 || callsOf(message).length > 0) this.#onOutput();
    if (this.#settling?.ended === false && isFields(message.usageMetadata)) {
      this.#settling.read({ usageMetadata: message.usageMetadata });
      this.#endSettling();
    } else if (this.#turns[0] !== undefined) {
      this.#read(this.#turns[0], message);
    }
  }

  #onOutput(): void {
    this.#endSettling();
    if (this.#turns[0]?.phase === 'playing') this.#next()?.end();
    const current = this.#turns[0] ?? this.#open({ unmarked: true });
    current.turn.proceed();
    current.phase = 'generating';
  }

  #read(current: LiveTurn, message: Fields): void {
    const content = fields(message.serverContent);
    // Such as the transcript of the user's speech, which is no word on the answer.
    if (current.phase === 'waiting' && finishReasonOf(message) === null) return;
    current.sawSound ||= partsOf(content).some((part) => isFields(fields(part).inlineData));
    // The transcript comes in no order with the sound, and only sound begins or prolongs the wait.
    const timely = current.sawSound && current.phase === 'generating';
    current.turn.read(
      timely ? message : { ...message, serverContent: { ...content, outputTranscription: null } },
    );
    if (finishReasonOf(message) !== null) current.phase = 'playing';
    if (current.phase !== 'playing') return;
    const over =
      content.turnComplete === true || content.waitingForInput === true || callsOf(message).length > 0;
    if (isFields(message.usageMetadata)) current.turn.end();
    else current.turn.awaitUsage(over ? USAGE_LIMIT_MS : PLAYBACK_LIMIT_MS);
    if (over) {
      this.#endSettling();
      this.#next();
      if (!isFields(message.usageMetadata)) this.#settling = current.turn;
    } else if (this.#inputInterrupts) {
      this.#turns[1]?.turn.proceed();
    }
  }

  #onSpeechStart(): void {
    this.userSpeaks = true;
    if (this.#turns.at(-1)?.phase === 'waiting') this.#turns.pop()?.turn.withdraw();
    if (this.#inputInterrupts) this.#turns[0]?.turn.suspend();
  }

  #onSpeechEnd(): void {
    this.userSpeaks = false;
    this.#turns[0]?.turn.proceed();
    if (!this.#mayIgnoreSpeech) this.#ask();
  }

  /** The model goes on when it has every result, unless they ask it to stay silent. */
  #onToolResults(results: Fields[]): void {
    const named = results.map(({ id }) => this.#openCalls.delete(nameOf(id) ?? '')).includes(true);
    if (named && this.#openCalls.size > 0) return;
    const scheduling = results.map((result) => result.scheduling ?? fields(result.response).scheduling);
    if (results.length === 0 || scheduling.some((how) => how !== 'SILENT')) this.#ask(true);
  }

  /** Input that comes before the answer has begun is answered together with the rest. */
  #ask(continuesTask = false): void {
    const latest = this.#turns.at(-1);
    this.#openCalls.clear();
    if (latest?.phase === 'waiting') return;
    const behind = latest !== undefined && (latest.phase === 'generating' || !this.#inputInterrupts);
    const { turn } = this.#open({ continuesTask });
    if (behind) turn.suspend();
  }

  #open(opening: { continuesTask?: boolean; unmarked?: boolean }): LiveTurn {
    const turn = this.#opener.open({ facts: promptlessFacts(this.#model, this.#slowWork), ...opening });
    const entry: LiveTurn = { turn, phase: 'waiting', sawSound: false };
    this.#turns.push(entry);
    return entry;
  }

  /** Moves on to the next turn, and returns the one before it. */
  #next(): SocketTurn | undefined {
    const done = this.#turns.shift();
    this.#turns[0]?.turn.proceed();
    return done?.turn;
  }

  #endSettling(): void {
    this.#settling?.end();
    this.#settling = null;
  }

  #readSetup(setup: Fields): void {
    // The name is a resource's: `models/NAME`, or on Vertex a longer path.
    this.#model = nameOf(text(setup.model).split('/').at(-1));
    this.#slowWork = { reasoning: willReason(setup, this.#model), wholeOutput: offersTools(setup) };
    this.#mayIgnoreSpeech = member(fields(setup.proactivity), 'proactiveAudio') === true;
    this.#historyIsDue =
      member(fields(member(setup, 'historyConfig')), 'initialHistoryInClientContent') === true;
    const handling = member(fields(member(setup, 'realtimeInputConfig')), 'activityHandling');
    this.#inputInterrupts = handling !== 'NO_INTERRUPTION';
  }
}
