// Finds the model to sweep when none is named.

import { Agent, ProxyAgent, request } from 'undici';
import { z } from 'zod';
import { UserError } from '../core/errors.ts';
import { errorCode, printable } from '../core/text.ts';
import { outboundProxyFor } from '../proxy/upstream/outbound-proxy.ts';
import { hideKey, reasonOf } from './reason.ts';
import { type Endpoint, modelListPath, requestHeaders } from './requests.ts';

const LIST_TIMEOUT_MS = 10_000;
const MAX_LIST_BYTES = 8_000_000;
const MAX_NAMES_SHOWN = 10;

const listSchema = z.object({ data: z.array(z.object({ id: z.string().min(1) })).nullable() });

/** The server's model, if it lists just one. Otherwise the user has to choose. */
export async function soleModel(endpoint: Endpoint): Promise<string> {
  const names = [...new Set(await listModels(endpoint))];
  const [first] = names;
  if (first === undefined) throw modelNeeded('the server lists no model');
  if (names.length === 1) return first;
  const shown = names.slice(0, MAX_NAMES_SHOWN).map((name) => hideKey(name, endpoint.key).slice(0, 200));
  const more = names.length > shown.length ? ` and ${names.length - shown.length} more` : '';
  throw modelNeeded(`the server has ${names.length} models: ${shown.join(', ')}${more}`);
}

function modelNeeded(cause: string): UserError {
  return new UserError(`--model is needed, since ${printable(cause)}.`);
}

async function listModels(endpoint: Endpoint): Promise<string[]> {
  const { url, key } = endpoint;
  const path = modelListPath(endpoint);

  const unread = (cause: string): UserError =>
    modelNeeded(`the list of models at ${url.origin}${path} cannot be read (${cause})`);
  const limits = { maxResponseSize: MAX_LIST_BYTES };
  const proxy = outboundProxyFor(url, process.env);
  const dispatcher = proxy
    ? new ProxyAgent({ ...limits, uri: proxy.href, proxyTunnel: false })
    : new Agent(limits);
  const options = {
    dispatcher,
    headers: requestHeaders(endpoint),
    signal: AbortSignal.timeout(LIST_TIMEOUT_MS),
  };
  const { status, text } = await request(url.origin + path + url.search, options)
    .then(async ({ statusCode, body }) => ({ status: statusCode, text: await body.text() }))
    .catch((error) => Promise.reject(unread(errorCode(error))))
    .finally(() => dispatcher.destroy());
  if (status !== 200) throw unread(`HTTP ${status} ${reasonOf(text, key)}`.trim());
  try {
    return (listSchema.parse(JSON.parse(text)).data ?? []).map(({ id }) => id);
  } catch {
    throw unread('it is no such list');
  }
}
