// The output items of a Responses stream. Each is timed where its output first shows: in deltas, in the `done`
// event of a part or of the item, or only in the response's last event.
import type { OutputKind } from '../../core/signals.ts';
import { flatten } from './prompt.ts';
import type { ReplyTracker } from './reply-tracker.ts';
import { type Fields, fields, list, text } from './values.ts';

export function readItemEvent(type: string, payload: Fields, reply: ReplyTracker): void {
  const { output_index: index, item_id: id } = payload;
  if (type.endsWith('.delta')) {
    const kind = kindOfEvent(type);
    // A shell's output is a tool's result, and comes as an object.
    if (typeof payload.delta === 'object') reply.progress();
    else if (payload.delta) reply.items.note(kind, index, id, 'streamed');
    reply.output(kind, payload.delta);
  } else if (type === 'response.output_item.added') {
    startItem(fields(payload.item), index, reply);
  } else if (type === 'response.output_item.done') {
    endItem(fields(payload.item), index, reply);
  } else if (type.endsWith('_part.done')) {
    const part = fields(payload.part);
    const kind = type.includes('reasoning') ? 'reasoning' : kindOfPart(part);
    if (!reply.items.find(kind, index, id)) readWholePart(kind, part.text ?? part.refusal, payload, reply);
  } else if (type.endsWith('.done')) {
    const kind = kindOfEvent(type);
    const { text: words, refusal, arguments: json, input, code, transcript } = payload;
    if (reply.items.find(kind, index, id) !== 'streamed')
      readWholePart(kind, words ?? refusal ?? json ?? input ?? code ?? transcript, payload, reply);
  } else if (type.endsWith('.partial_image')) {
    reply.output('audio', payload.partial_image_b64);
    reply.open(index);
  } else if (/_call\.|_list_tools\.|reasoning|compaction/.test(type)) {
    reply.progress();
  }
}

/** Reads the items of each kind that no event has shown. Their indexes need not be those of the stream. */
export function readUnstreamed(response: Fields, reply: ReplyTracker): void {
  const items = list(response.output).map(fields);
  // Reasoning that shows only here was done long before, so it is timed only if nothing else has been.
  const fresh = !reply.answered;
  const unseen = items.filter((item) => {
    const kind = kindOfItem(item);
    if (kind === 'reasoning') return fresh;
    // A call whose name has come may still owe its arguments.
    if (kind === 'tool') return !reply.items.find(kind, null, null);
    return !reply.gave(kind) && !(kind === 'answer' && reply.gave('other'));
  });
  for (const item of unseen) readItem(item, reply);
}

function startItem(item: Fields, index: unknown, reply: ReplyTracker): void {
  // A call may begin with `{}` in place of its arguments.
  const hasContent = list(item.content).some((part) => fields(part).text) || text(item.arguments).length > 2;
  if (hasContent) {
    reply.items.note(kindOfItem(item), index, item.id, 'streamed');
    readItem(item, reply);
  } else {
    expectResultOf(item, reply);
    reply.toolOutput(item.name);
  }
  if (item.type !== 'message') reply.open(index);
}

function endItem(item: Fields, index: unknown, reply: ReplyTracker): void {
  const kind = kindOfItem(item);
  const seen =
    reply.items.find(kind, index, item.id) ??
    (kind === 'answer' && reply.items.find('other', index, item.id));
  if (!seen) readItem(item, reply);
  if (!seen && kind === 'tool' && inputOf(item) !== '') reply.items.note(kind, index, item.id, 'whole');
  if (item.type !== 'message') reply.progress();
  reply.close(index);
}

function readWholePart(kind: OutputKind, content: unknown, event: Fields, reply: ReplyTracker): void {
  if (text(content) !== '') reply.items.note(kind, event.output_index, event.item_id, 'whole');
  reply.output(kind, content);
}

function readItem(item: Fields, reply: ReplyTracker): void {
  for (const part of [...list(item.summary), ...list(item.content)].map(fields)) {
    reply.output(item.type === 'reasoning' ? 'reasoning' : kindOfPart(part), part.text ?? part.refusal);
  }
  if (item.type === 'image_generation_call') reply.output('audio', item.result);
  if (kindOfItem(item) !== 'tool') return;
  const input = inputOf(item);
  expectResultOf(item, reply);
  reply.toolOutput(input === '' && reply.gave('tool') ? null : item.name, input);
}

/** The provider's own tools have no `call_id`. A built-in one that the app runs, such as a shell, is named by its type. */
export function expectResultOf({ type, call_id: id, name }: Fields, reply: ReplyTracker): void {
  if (id || type === 'function_call') reply.expectResult(id, name ?? /^(.+)_call$/.exec(text(type))?.[1]);
}

/** What the client is to do with a shell, a screen or a file is output. A search that the provider ran is not. */
function inputOf(call: Fields): string {
  const action = call.call_id ? (call.action ?? call.actions ?? call.operation) : null;
  return flatten(call.arguments ?? call.input ?? call.code ?? action);
}

function kindOfEvent(type: string): OutputKind {
  if (type.startsWith('response.output_text.') || type.includes('transcript.')) return 'answer';
  if (type.includes('reasoning')) return 'reasoning';
  if (type.includes('audio')) return 'audio';
  return type.includes('_call') ? 'tool' : 'other';
}

function kindOfPart(part: Fields): OutputKind {
  if (part.refusal) return 'other';
  return part.type === 'reasoning_text' ? 'reasoning' : 'answer';
}

function kindOfItem({ type, content }: Fields): OutputKind {
  if (type === 'reasoning') return 'reasoning';
  if (type === 'image_generation_call') return 'audio';
  return type === 'message' || (type === undefined && content) ? 'answer' : 'tool';
}
