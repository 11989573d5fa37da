import type { Dialect } from './dialect.ts';
import { formRequest, openaiErrorBody, openaiModel, readOpenaiUsage } from './openai.ts';
import { readChunk } from './openai-chat.ts';
import { plainTurns } from './prompt.ts';
import { text } from './values.ts';

export const openaiSpeech: Dialect = {
  api: 'openai.speech',
  path: /\/audio\/speech$/,
  body: 'audio',
  request: (body, path) => ({
    model: openaiModel(body, path),
    // Sound is sent as it is made, without being asked.
    stream: body.stream !== false,
    turns: plainTurns(body.instructions, body.input),
    conversational: false,
  }),
  event(payload, reply) {
    const type = text(payload.type);
    if (type === 'speech.audio.delta') reply.output('audio', payload.audio ?? payload.audio_data);
    readOpenaiUsage(payload.usage, reply);
    if (type === 'speech.audio.done') reply.terminal();
    return type.startsWith('speech.');
  },
  endsWithDone: true,
  whole(body, reply) {
    readOpenaiUsage(body.usage, reply);
    // Some servers send the sound inside JSON, or a link to it.
    if (body.audio_data || body.audio || body.url) reply.answer();
    return 'audio_data' in body || 'audio' in body;
  },
  errorBody: openaiErrorBody,
};

export const openaiTranscription: Dialect = {
  api: 'openai.transcription',
  path: /\/audio\/(?:transcriptions|translations)$/,
  body: 'text',
  endsWithDone: true,
  request: formRequest,
  event(payload, reply) {
    const type = text(payload.type);
    // vLLM streams a transcript as chat chunks.
    if (!type.startsWith('transcript')) return readChunk(payload, reply);
    if (type.endsWith('.delta')) reply.output('answer', payload.delta ?? payload.text);
    if (type === 'transcript.text.segment') reply.output('answer', payload.text);
    readOpenaiUsage(payload.usage, reply);
    if (!type.endsWith('.done')) return true;
    if (!reply.answered) reply.output('answer', payload.text);
    reply.answer();
    reply.terminal();
    return true;
  },
  whole(body, reply) {
    reply.output('answer', body.text);
    readOpenaiUsage(body.usage, reply);
    // The transcript of silence is an empty text.
    if (typeof body.text === 'string') reply.answer();
    return 'text' in body;
  },
  errorBody: openaiErrorBody,
};
