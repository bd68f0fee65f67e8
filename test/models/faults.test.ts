import { randomUUID } from 'node:crypto';
import { createOpenAI } from '@ai-sdk/openai';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { providerName } from '../../activities/telemetry.js';
import { openAICompatible } from '../../models/openai-compatible.js';
import { API_KEY, connection, exchange, models, requests } from './provider-server.js';

const failure = (status: number, message: string, type = 'error', headers = {}) => ({
  failure: { status, headers, body: { type: 'error', error: { type, message } } },
});

afterEach(() => void vi.unstubAllEnvs());

describe.each(Object.entries(models))('%s', (_, model) => {
  test.each([
    [429, 'Rate limit reached', 'rate_limit_error', 'transient'],
    [529, 'Overloaded', 'overloaded_error', 'transient'],
    [500, 'Internal error', 'server_error', 'transient'],
    [429, 'You exceeded your current quota', 'insufficient_quota', 'auth'],
    [400, 'Your credit balance is too low', 'invalid_request_error', 'auth'],
    [401, 'Incorrect API key', 'authentication_error', 'auth'],
    [403, 'No access to this model', 'permission_error', 'auth'],
    [400, 'prompt is too long: 210000 tokens', 'invalid_request_error', 'context_overflow'],
    [400, "This model's maximum context length is 8192 tokens", 'invalid_request_error', 'context_overflow'],
    [400, 'Too long', 'exceed_context_size_error', 'context_overflow'],
    [404, 'No such model', 'not_found_error', 'permanent'],
  ])('%i %s (%s) is %s, after one request', async (status, message, type, fault) => {
    // The request of an earlier test that timed out may still arrive.
    const opening = randomUUID();
    expect(await exchange(model, { opening }, failure(status, message, type))).toMatchObject({ kind: 'fault', fault });
    expect(requests.filter((request) => JSON.stringify(request).includes(opening))).toHaveLength(1);
  });

  test('a broken connection, an unreadable answer and a timeout are transient', async () => {
    const outcomes = [
      await exchange(model, {}, { failure: 'reset' }),
      await exchange(model, {}, { failure: { status: 200, body: '<html>' } }),
      await exchange(model, { signal: AbortSignal.timeout(20) }, { failure: 'hang' }),
    ];
    expect(outcomes).toMatchObject(Array(3).fill({ fault: 'transient' }));
    expect(outcomes.map(({ usage }) => usage?.inputTokens > 0)).toEqual([false, true, true]);
  });
});

test('a permanent fault gives its cause on one line', async () => {
  const fault = await exchange(
    models.chat,
    {},
    failure(400, 'Unsupported parameter:\nmax_tokens for claude-sonnet-4-5-20250929'),
  );
  expect(fault).toEqual({
    kind: 'fault',
    fault: 'permanent',
    message: "The model's provider answered 400: Unsupported parameter: max_tokens for claude-sonnet-4-5-20250929",
  });
});

test.each([
  [{ 'retry-after': '120' }, 120_000],
  [{ 'retry-after': '1', 'retry-after-ms': '250' }, 250],
  [{ 'retry-after': '99999999' }, 86_400_000],
  [{ 'retry-after': '0' }, undefined],
  [{ 'retry-after': 'soon' }, undefined],
  [{}, undefined],
])('%o asks for a wait of %s ms', async (headers, wait) => {
  expect((await exchange(models.chat, {}, failure(429, 'Slow down', 'slow_down', headers))).retryAfterMs).toBe(wait);
});

test('Retry-After may be a date', async () => {
  const headers = { 'retry-after': new Date(Date.now() + 3_600_000).toUTCString() };
  const { retryAfterMs } = await exchange(models.chat, {}, failure(503, 'Later', 'error', headers));
  expect(retryAfterMs).toBeCloseTo(3_600_000, -6);
});

test.each([
  ['chat', 401, API_KEY],
  ['compatible', 500, API_KEY],
  ['compatible', 200, API_KEY],
  ['chat', 400, '0123456789abcdef0123456789abcdef'],
  ['chat', 400, 'sk-proj-abc***xyz'],
  ['chat', 403, 'Bearer abc.def'],
  ['chat', 500, 'AIzaSyA1b2C3d4E5f6G7h8I9j0K1l2M3n4O5p6Q'],
])('a key that %s echoes in a %i stays out of the message', async (provider, status, key) => {
  const { message } = await exchange(models[provider], {}, failure(status, `Cannot use ${key} here`));
  expect(message).toContain(String(status));
  expect(message).not.toContain(key);
});

test('a missing key is for a person to mend', async () => {
  vi.stubEnv('OPENAI_API_KEY', undefined);
  expect(await exchange(createOpenAI({ baseURL: connection.baseURL }).chat('gpt-4.1'), {})).toMatchObject({
    fault: 'auth',
  });
});

test('a model of an older specification is refused by name', async () => {
  const fault = await exchange({ ...models.compatible, specificationVersion: 'v2' }, {});
  expect(fault).toMatchObject({ fault: 'permanent', message: expect.stringContaining('v2') });
});

test.each([
  [{ baseURL: 'localhost:8080' }, 'baseURL must be a URL'],
  [{ baseURL: undefined }, 'baseURL must be a URL'],
  [{ baseURL: `${connection.baseURL}/v1/chat/completions` }, 'must end before'],
  [{ model: '' }, 'model must be'],
  [{ apiKey: 'abc…' }, 'apiKey holds'],
  [{ dialect: 'llama' }, 'llama.cpp'],
])('openAICompatible refuses %o', (options, cause) => {
  expect(() => openAICompatible({ ...connection, model: 'local', ...options })).toThrow(cause);
});

test("Gemini's error comes in a list, with the wait inside it", async () => {
  const details = [{ '@type': 'type.googleapis.com/google.rpc.RetryInfo', retryDelay: '45.5s' }];
  const body = [{ error: { code: 429, message: `You exceeded your quota.${' See the docs.'.repeat(200)}`, details } }];
  expect(await exchange(models.compatible, {}, { failure: { status: 429, body } })).toMatchObject({
    fault: 'transient',
    retryAfterMs: 45_500,
    message: expect.stringContaining('429: You exceeded your quota.'),
  });
});

test.each(['No model is loaded', '{"detail":[{"msg":"No such field"}]}'])('the body %s is quoted', async (body) => {
  const quoted = async (body) => (await exchange(models.compatible, {}, { failure: { status: 422, body } })).message;
  expect(await quoted(body)).toContain(body);
  expect(await quoted(`${body} ${API_KEY}`)).not.toContain(API_KEY);
});

test('an unreadable reply costs what it says', async () => {
  const body = { choices: [], usage: { prompt_tokens: 900, completion_tokens: 40 } };
  const { usage } = await exchange(models.compatible, {}, { failure: { status: 200, body } });
  expect(usage).toEqual({ inputTokens: 900, outputTokens: 40, cachedTokens: 0 });
});

test.each([
  ['amazon-bedrock', 'aws.bedrock'],
  ['google.generative-ai', 'gcp.gemini'],
  ['google.vertex.chat', 'gcp.vertex_ai'],
  ['azure.responses', 'azure.ai.openai'],
  ['mistral.chat', 'mistral_ai'],
  [models.anthropic.provider, 'anthropic'],
  [models.compatible.provider, 'openai'],
])('a span names the provider %s as %s', (provider, name) => {
  expect(providerName(provider)).toBe(name);
});
