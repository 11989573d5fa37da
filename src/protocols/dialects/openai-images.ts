import type { Dialect } from './dialect.ts';
import { formRequest, openaiErrorBody, readOpenaiUsage } from './openai.ts';
import { list, text } from './values.ts';

export const openaiImages: Dialect = {
  api: 'openai.images',
  path: /\/images\/(?:generations|edits|variations)$/,
  body: 'vectors',
  request: formRequest,
  event(payload, reply, name) {
    const type = text(payload.type) || name;
    if (!type.startsWith('image_')) return false;
    readOpenaiUsage(payload.usage, reply);
    if (type.endsWith('.completed')) {
      reply.answer();
      reply.terminal();
    }
    return true;
  },
  whole(body, reply) {
    reply.identify(body.id, body.model);
    readOpenaiUsage(body.usage, reply);
    if (list(body.data ?? body.images).length > 0) reply.answer();
    return 'data' in body;
  },
  errorBody: openaiErrorBody,
};
