// An app that knows nothing of tailspan. It calls public hosts, so it is only ever started by offline.ts.
// Each argument names a call, and what that call returns is printed on a line.
const [apiKey, model, prompt] = ['made-up-key', 'm', 'Hello'];
const messages = [{ role: 'user', content: prompt }];

// It would warn of the made-up model, on stdout.
globalThis.AI_SDK_LOG_WARNINGS = false;

async function textOf(stream, part) {
  let text = '';
  for await (const event of await stream) text += part(event) ?? '';
  return text;
}

const chat = ({ chat }) =>
  textOf(
    chat.completions.create({ model, messages, stream: true }),
    ({ choices }) => choices[0].delta.content,
  );
const google = async (options) => new (await import('@google/genai')).GoogleGenAI({ apiKey, ...options });
const generate = ({ models }) =>
  textOf(models.generateContentStream({ model, contents: prompt }), ({ text }) => text);
const vercel = async (provider) => (await import('ai')).streamText({ model: provider(model), prompt }).text;

const CALLS = {
  openai: async () => chat(new (await import('openai')).OpenAI({ apiKey })),
  azure: async () => {
    const { AzureOpenAI } = await import('openai');
    return chat(new AzureOpenAI({ apiKey, endpoint: 'https://acme.openai.azure.com', apiVersion: '1' }));
  },
  // As a loader of `.env` does, this sets the variable only if it is not set.
  dotenv: () => {
    process.env.OPENAI_BASE_URL ??= 'https://llm.acme.test/v1';
    return CALLS.openai();
  },
  anthropic: async () => {
    const { Anthropic } = await import('@anthropic-ai/sdk');
    return new Anthropic({ apiKey }).messages.stream({ model, messages, max_tokens: 9 }).finalText();
  },
  gemini: async () => generate(await google()),
  vertex: async () => generate(await google({ vertexai: true })),
  upload: async () =>
    (await (await google()).files.upload({ file: new Blob([prompt], { type: 'text/plain' }) })).name,
  vercelOpenai: async () => vercel((await import('@ai-sdk/openai')).createOpenAI({ apiKey })),
  vercelAnthropic: async () => vercel((await import('@ai-sdk/anthropic')).createAnthropic({ apiKey })),
};

for (const name of process.argv.slice(2)) process.stdout.write(`${await CALLS[name]()}\n`);
