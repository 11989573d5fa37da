import { expect, test } from 'vitest';
import { clientSettingOf } from '../../src/core/base-url.ts';
import { DEFAULT_UPSTREAM } from '../../src/core/settings.ts';

const upstream = (url, fields) => ({ ...DEFAULT_UPSTREAM, url, ...fields });

test.each([
  ['https://api.openai.com/v1', 'OPENAI_BASE_URL', '/v1'],
  ['https://api.openai.com', 'OPENAI_BASE_URL', '/v1'],
  ['http://gpu-1:8000', 'OPENAI_BASE_URL', '/v1'],
  ['https://api.groq.com/openai/v1/', 'OPENAI_BASE_URL', '/v1'],
  ['https://bedrock-runtime.us-east-1.amazonaws.com', 'AWS_ENDPOINT_URL_BEDROCK_RUNTIME', ''],
  ['https://vpce-1.bedrock-runtime.eu-west-1.vpce.amazonaws.com', 'AWS_ENDPOINT_URL_BEDROCK_RUNTIME', ''],
  ['https://bedrock-runtime.us-east-1.amazonaws.com/openai/v1', 'OPENAI_BASE_URL', '/v1'],
  ['https://shop.openai.azure.com/', 'AZURE_OPENAI_ENDPOINT', ''],
  ['https://shop.services.ai.azure.com', 'AZURE_OPENAI_ENDPOINT', ''],
  ['https://shop.openai.azure.com/openai/v1', 'OPENAI_BASE_URL', '/v1'],
  ['https://api.anthropic.com', 'ANTHROPIC_BASE_URL', ''],
  ['https://api.anthropic.com/v1', 'ANTHROPIC_BASE_URL', ''],
  ['https://api.deepseek.com/anthropic', 'ANTHROPIC_BASE_URL', ''],
  ['https://generativelanguage.googleapis.com', 'GOOGLE_GEMINI_BASE_URL', ''],
  ['https://generativelanguage.googleapis.com/v1beta/openai', 'OPENAI_BASE_URL', ''],
  ['https://us-central1-aiplatform.googleapis.com', 'GOOGLE_VERTEX_BASE_URL', ''],
  ['https://api.cohere.com', 'CO_API_URL', ''],
  ['http://127.0.0.1:11434', 'OLLAMA_HOST', ''],
  ['http://127.0.0.1:11434/v1', 'OPENAI_BASE_URL', '/v1'],
])('the client of %s takes %s=PROXY%s', (url, variable, path) => {
  expect(clientSettingOf(upstream(url, { prefix: '/p' }))).toMatchObject({ variable, basePath: `/p${path}` });
});

test('an upstream at an unknown host is known by its name, and a known host outranks the name', () => {
  expect(clientSettingOf(upstream('http://gateway', { name: 'eu-bedrock' })).basePath).toBe('');
  expect(clientSettingOf(upstream('http://gpu/v1', { name: 'azure-gpu' })).variable).toBe('OPENAI_BASE_URL');
  expect(clientSettingOf(upstream('https://api.anthropic.com', { name: 'azure' })).variable).toBe(
    'ANTHROPIC_BASE_URL',
  );
});
