import { describe, expect, test } from 'vitest';
import { wireName } from '../../models/names.js';
import { limits } from '../../protocol/limits.js';
import { exchange, models, replyOf, requests, turnOf } from './provider-server.js';
import { SCHEMAS, toolOf } from './schemas.js';

const tools = [toolOf(SCHEMAS.open)];
const callWith = async (input: string) =>
  (await replyOf(models.chat, { tools }, { calls: [{ name: 'act', input }] })).calls[0];

describe.each(Object.entries(models))('%s', (_, model) => {
  test('gives text, calls under their catalog names, and usage', async () => {
    const calls = [
      { name: wireName('erp.pay'), input: '{"id":"a"}' },
      { name: 'made up!', input: '{}' },
    ];
    const reply = await replyOf(model, { tools: [toolOf(SCHEMAS.optional, 'erp.pay')] }, { text: 'Paying.', calls });
    expect(reply).toMatchObject({
      text: 'Paying.',
      ending: 'done',
      usage: { inputTokens: 11, outputTokens: 7, cachedTokens: 4 },
    });
    expect(reply.calls).toEqual([
      { tool: 'erp.pay', rawArguments: '{"id":"a"}', args: { id: 'a' } },
      { tool: 'made up!', rawArguments: '{}', args: {} },
    ]);
  });

  test('tells a refusal from an answer', async () => {
    expect(await replyOf(model, {}, { text: 'No.', ending: 'refused' })).toMatchObject({
      ending: 'refused',
      text: 'No.',
    });
  });

  test('never trusts the last call of a cut-off reply, even if it parses', async () => {
    const calls = ['{"id":"a"}', '{"id":"b","amount":12}'].map((input) => ({ name: 'act', input }));
    const reply = await replyOf(model, { tools }, { calls, ending: 'cut_off' });
    expect(reply).toMatchObject({
      ending: 'cut_off',
      calls: [{ args: { id: 'a' } }, { problem: expect.stringContaining('token limit') }],
    });
  });

  test('refuses an integer that JavaScript would round', async () => {
    const reply = await replyOf(model, { tools }, { calls: [{ name: 'act', input: '{"n":9007199254740993}' }] });
    expect(reply.calls).toMatchObject([{ problem: expect.stringContaining('would be rounded') }]);
  });
});

test('empty arguments mean none, unless the reply was cut off', async () => {
  expect(await callWith('')).toMatchObject({ args: {} });
  const reply = await replyOf(models.chat, { tools }, { calls: [{ name: 'act', input: '' }], ending: 'cut_off' });
  expect(reply.calls[0]).not.toHaveProperty('args');
});

test.each([
  ['abort', { fault: 'transient' }],
  ['aborted', { fault: 'transient' }],
  ['error', { fault: 'transient' }],
  ['insufficient_system_resource', { fault: 'transient' }],
  ['repetition', { ending: 'cut_off', calls: [{ problem: expect.any(String) }] }],
  ['model_length', { ending: 'cut_off', calls: [{ problem: expect.any(String) }] }],
  ['max_tokens', { ending: 'cut_off', calls: [{ problem: expect.any(String) }] }],
  ['MAX_TOKENS', { ending: 'cut_off' }],
  ['model_context_window_exceeded', { ending: 'cut_off' }],
  ['guardrail_intervened', { ending: 'refused' }],
  ['content_filtered', { ending: 'refused' }],
  ['malformed_tool_use', { fault: 'transient', usage: { inputTokens: 11, outputTokens: 7 } }],
  ['malformed_model_output', { fault: 'transient' }],
  ...['end_turn', 'stop_sequence', 'tool_use'].map((finish) => [finish, { ending: 'done' }]),
  ['eos', { ending: 'done', calls: [{ args: { amount: 12 } }] }],
])("a server's own finish reason %s is told from a finished reply", async (finish, outcome) => {
  const script = { text: 'The total is 12', calls: [{ name: 'act', input: '{"amount":12}' }], finish };
  expect(await exchange(models.compatible, { tools }, script)).toMatchObject(outcome);
});

test.each([
  [{ native_finish_reason: 'model_context_window_exceeded' }, {}, { ending: 'cut_off' }],
  [{ native_finish_reason: 'STOP' }, {}, { ending: 'done' }],
  [{ error: { code: 502 } }, {}, { fault: 'transient' }],
  [{}, { total_tokens: 4015, prompt_cache_hit_tokens: 8 }, { usage: { outputTokens: 4005, cachedTokens: 8 } }],
])("a server's own fields %j and %j are read", async (choice, usage, outcome) => {
  const body = {
    choices: [{ message: { content: 'The total is 12' }, finish_reason: 'stop', ...choice }],
    usage: { prompt_tokens: 10, completion_tokens: 5, ...usage },
  };
  expect(await exchange(models.compatible, {}, { failure: { status: 200, body } })).toMatchObject(outcome);
});

test.each(['compatible', 'anthropic'])('a reply of %s past its limit is lost, and charged', async (provider) => {
  expect(await exchange(models[provider], {}, { text: 'a'.repeat(limits.replyBytes) })).toMatchObject({
    fault: 'transient',
    message: expect.stringContaining(`limit of ${limits.replyBytes} bytes`),
    usage: expect.anything(),
  });
});

test('numbers that are exact pass in any spelling', async () => {
  expect(await callWith('{"n":[1250.10,1e3,0.0,9007199254740991]}')).toMatchObject({
    args: { n: [1250.1, 1000, 0, 2 ** 53 - 1] },
  });
});

test.each([
  ['unfinished JSON', '{"amount":"12', 'not valid JSON'],
  ['a trailing comma', '{"a":1,}', 'not valid JSON'],
  ['a long decimal', '{"a":0.10000000000000000001}', 'would be rounded'],
  ['an overflow', '{"a":1e999}', 'Infinity'],
  ['a duplicate key', '{"amount":1,"amount":2}', '"amount" appears twice'],
  ['an entry that repeats a field', '{"id":"a","_entries":[{"key":"id","value":"b"}]}', '"id" appears twice'],
  ['malformed entries', '{"_entries":[{"key":1}]}', 'must be a list'],
  ['a __proto__ key', '{"a":[{"\\u005f_proto__":{}}]}', '__proto__'],
  ['a __proto__ entry', '{"_entries":[{"key":"__proto__","value":1}]}', '__proto__'],
  ['a rounded number in JSON text', '{"anything":{"_json":"[9007199254740993]"}}', 'would be rounded'],
  ['a lone surrogate', '{"a":"\\ud800"}', 'lone surrogate'],
  ['deep nesting', `${'['.repeat(30_000)}${']'.repeat(30_000)}`, 'nested too deeply'],
  ['too many bytes', JSON.stringify({ a: 'é'.repeat(limits.argumentBytes / 2) }), `limit is ${limits.argumentBytes}`],
])('%s is a problem, and the conversation goes on', async (_, input, cause) => {
  const reply = await replyOf(models.chat, { tools }, { calls: [{ name: 'act', input }] });
  expect(reply.calls).toMatchObject([{ problem: expect.stringContaining(cause) }]);
  await replyOf(models.chat, { tools, turns: [turnOf(reply)] });
  expect(requests.at(-1).messages[2].tool_calls[0].function.arguments).toBe('{}');
});

test('tokens are estimated when the server reports none', async () => {
  const { usage } = await replyOf(
    models.compatible,
    { opening: 'x'.repeat(4000) },
    { text: 'y'.repeat(400), withoutUsage: true },
  );
  expect(usage.inputTokens).toBeCloseTo(1000, -2);
  expect(usage.outputTokens).toBeCloseTo(100, -2);
});

test.each([
  ['{"id":"a"}', { args: { id: 'a' } }],
  ['null', { args: {} }],
  ['{"n":9007199254740993}', { problem: expect.stringContaining('would be rounded') }],
])('arguments may come as %s, with no quotes around them', async (input, call) => {
  const body = `{"choices":[{"message":{"tool_calls":[{"id":"a","function":{"name":"act","arguments":${input}}}]}}]}`;
  const reply = await replyOf(models.compatible, { tools }, { failure: { status: 200, body } });
  expect(reply.calls).toMatchObject([call]);
});

test.each([
  '<tool_call>\n{"name": "act", "arguments": {}}',
  'Paying now. <tool_call>{"name": "pay"}</tool_call>',
  'I will use <function=act><parameter=id>a',
  '[TOOL_CALLS]act[ARGS]{}',
  '<|python_tag|>act(id="a")',
  '<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>act',
  '<|tool_calls_section_begin|>',
  '<function_calls>\n<invoke name="act">',
  '```json\n{"name": "act", "parameters": {}}\n```',
  'I will pay now.\n```json\n{"name": "act", "arguments": {}}\n```',
  '{"tool_calls":[{"function":{"arguments":{"id":"a"},"name":"act"}}]}',
  '[act(id="a")]',
])('the text %j is no answer and no call', async (text) => {
  expect(await replyOf(models.compatible, { tools }, { text })).toMatchObject({ text: '', strayCall: true, calls: [] });
});

test.each([
  ['<think>Hm. <tool_call>{}</think>\n\nPaid.', 'Paid.'],
  ['Hm.\n</think>\nPaid.', 'Paid.'],
  ['<thinking>a</thinking>Paid <thinking>b</thinking>two.', 'Paid two.'],
  ['<think>Hm, and', ''],
  ['[THINK]Hm.[/THINK]I used act(id=1) once.', 'I used act(id=1) once.'],
  ...['The memo holds a <tool_call> tag and a <think> tag.', '{"name": "Ada", "arguments": 2}'].map((text) => [
    text,
    text,
  ]),
])('the text %j is the answer %j', async (text, answer) => {
  expect(await replyOf(models.compatible, { tools }, { text })).toMatchObject({ text: answer, strayCall: false });
});

test('a server that counts fewer tokens than the prompt has words is suspected of cutting it', async () => {
  const warning = async (opening, prompt_tokens) => {
    const body = { choices: [{ message: { content: 'Done.' } }], usage: { prompt_tokens } };
    return (await replyOf(models.compatible, { opening }, { failure: { status: 200, body } })).warning;
  };
  expect(await warning('word '.repeat(5000), 2050)).toContain('read 2050 tokens of a prompt of 5004 words');
  expect(await warning('word '.repeat(5000), 5100)).toBeUndefined();
  expect(await warning('.'.repeat(50_000), 900)).toBeUndefined();
});
