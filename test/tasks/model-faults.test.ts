import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { defineAgent, defineTool, openAICompatible, z } from 'countersign';
import { testApprover } from 'countersign/testing';
import { afterAll, describe, expect, test } from 'vitest';
import { eventually, sharedStack } from '../support/stack.js';

const { stack, client, temporal, start, requestOf } = await sharedStack();
const operator = testApprover();

// By goal: the provider's answers in turn, the last one repeating, and the requests that it got.
const scripts = new Map();
const provider = createServer(async (request, response) => {
  const body = JSON.parse(await text(request));
  const { answers, requests } = scripts.get(body.messages[1].content.split('\n')[0]);
  requests.push(body);
  const next = answers[requests.length - 1] ?? answers.at(-1);
  const { status = 200, headers, json } = typeof next === 'function' ? next(body) : next;
  response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(json));
});
await new Promise((resolve) => provider.listen(0, '127.0.0.1', resolve));
afterAll(() => provider.close());

const reply = (message, finish_reason = 'stop') => ({
  json: {
    choices: [{ message: { role: 'assistant', ...message }, finish_reason }],
    usage: { prompt_tokens: 10, completion_tokens: 2, prompt_tokens_details: { cached_tokens: 4 } },
  },
});
const says = (content, finish) => reply({ content }, finish);
const calls = (name, args) =>
  reply(
    { tool_calls: [{ id: 'same', type: 'function', function: { name, arguments: JSON.stringify(args) } }] },
    'tool_calls',
  );
const fails = (status, error, headers) => ({ status, headers, json: { error } });
const tooLong = fails(400, { message: 'The maximum context length is exceeded.', code: 'context_length_exceeded' });

const model = openAICompatible({
  baseURL: `http://127.0.0.1:${provider.address().port}/v1`,
  model: 'm',
  apiKey: 'k',
  dialect: 'openai',
});
const echo = defineTool({
  name: 'echo',
  description: 'Echo.',
  effect: 'read',
  input: z.object({ n: z.int() }),
  run: ({ n }) => (n < 1000 ? n : '.'.repeat(n)),
});
const agent = (name, output) => defineAgent({ name, instructions: 'Work.', model, output });
await stack.startWorker({
  tools: [echo],
  agents: [
    agent('plain'),
    defineAgent({ name: 'thrifty', instructions: 'Work.', model, budget: { steps: 3 } }),
    agent('typed', z.object({ paid: z.int().min(0) })),
    agent('listed', z.array(z.string())),
  ],
  approvers: [operator.entry],
});

async function run(name, ...answers) {
  const goal = `goal ${scripts.size}`;
  const script = { answers, requests: [] };
  scripts.set(goal, script);
  return { task: await start(name, { goal }), requests: script.requests };
}
const resultOf = async (...args) => client.result((await run(...args)).task);

describe.concurrent('a provider', () => {
  test('that reuses one call ID has every new call run, and its usage counted', async () => {
    const { task, requests } = await run('plain', calls('echo', { n: 1 }), calls('echo', { n: 2 }), says('Done.'));
    expect(await client.result(task)).toMatchObject({
      status: 'completed',
      output: 'Done.',
      usage: { steps: 3, tokens: 36, inputTokens: 30, outputTokens: 6, cachedTokens: 12 },
    });
    const results = requests[2].messages.filter(({ role }) => role === 'tool');
    expect(results.map(({ content }) => JSON.parse(content).data)).toEqual([1, 2]);
    expect(requests.map(({ tool_choice }) => tool_choice ?? 'auto')).toEqual(['auto', 'auto', 'auto']);
  });

  test('that answers 429 and 503 is asked again on durable timers that honour Retry-After', async () => {
    const { task } = await run(
      'plain',
      fails(429, { message: 'Slow down.' }, { 'retry-after': '2' }),
      fails(503, { message: 'Away.' }),
      says('Done.'),
    );
    expect((await client.result(task)).status).toBe('completed');
    const { events } = await temporal.workflow.getHandle(task.taskId).fetchHistory();
    const timers = events.flatMap((event) => event.timerStartedEventAttributes?.startToFireTimeout ?? []);
    expect([timers.length, Number(timers[0].seconds)]).toEqual([2, 2]);
  });

  test('that is away shows in the status with its last error and the next attempt', async () => {
    const { task } = await run('plain', fails(503, { message: 'Away.' }, { 'retry-after': '50' }));
    const { waitingFor } = await eventually(async () => {
      const status = await client.status(task);
      return status.waitingFor?.[0].what === 'model_unavailable' && status;
    });
    expect(waitingFor).toMatchObject([
      { lastError: expect.stringContaining('Away.'), nextAttempt: expect.any(String) },
    ]);
    await client.cancel(task);
    expect((await client.result(task)).status).toBe('cancelled');
  });

  test.each([
    ['a bad key', fails(401, { message: 'Incorrect API key.' }), 1, 'API key'],
    ['an empty quota', fails(429, { message: 'No credit.', type: 'insufficient_quota' }), 1, 'quota'],
    ['a 404', fails(404, { message: 'Unknown model m.' }), 2, 'Unknown model m'],
    ['an overflow that no cut can mend', tooLong, 1, 'maximum context length'],
    ['calls as text', says('<tool_call>{"name": "echo"}'), 3, 'parses tool calls'],
    ['a refusal', says('No.', 'content_filter'), 1, 'refused: No.'],
    ['the preamble of a call that it lost', says('I will pay now.', 'tool_calls'), 3, 'empty, 3 times'],
    ['answers cut by the token limit', says('The total is 12', 'length'), 3, 'maxOutputTokens'],
  ])('that gives %s opens a request, and is not asked again until it is answered', async (_, fault, tries, cause) => {
    const { task, requests } = await run('plain', ...Array(tries).fill(fault), says('Done.'));
    const request = await requestOf(task);
    expect([request.kind, request.detail, requests.length]).toEqual([
      'auth_error',
      expect.stringContaining(cause),
      tries,
    ]);
    await client.decide({ request, verdict: 'retry', key: operator.key });
    expect((await client.result(task)).status).toBe('completed');
  });

  test('that finds the prompt too long gets a shorter one', async () => {
    const { task, requests } = await run(
      'plain',
      ...[1, 2, 3, 4].map((n) => calls('echo', { n })),
      tooLong,
      says('Done.'),
    );
    expect((await client.result(task)).status).toBe('completed');
    expect(requests[5].messages.length).toBeLessThan(requests[4].messages.length);
  });

  test('that refuses in unknown words gets the same prompt again, and then a shorter one', async () => {
    const odd = fails(400, { message: 'Zu lang.' });
    const { task, requests } = await run(
      'plain',
      ...[1, 2, 3].map((n) => calls('echo', { n })),
      odd,
      odd,
      says('Done.'),
    );
    expect((await client.result(task)).status).toBe('completed');
    expect(requests.slice(3).map(({ messages }) => messages.length)).toEqual([8, 8, 4]);
  });

  test('that bills unreadable replies uses up the budget', async () => {
    const { task, requests } = await run('thrifty', { json: { usage: { prompt_tokens: 90, completion_tokens: 10 } } });
    const request = await requestOf(task);
    expect([request.kind, requests.length]).toEqual(['budget', 3]);
    expect(request.detail).toContain("3 of the model's replies could not be read");
    await client.decide({ request, verdict: 'abort', key: operator.key });
    expect((await client.result(task)).usage).toMatchObject({ steps: 0, tokens: 300, outputTokens: 30 });
  });

  test('that finds a single turn too long gets its results cut', async () => {
    const small = (body) => (JSON.stringify(body).length > 3000 ? tooLong : says('Done.'));
    const { task, requests } = await run('plain', calls('echo', { n: 7000 }), small);
    expect((await client.result(task)).status).toBe('completed');
    expect(requests.at(-1).messages.at(-1).content).toMatch(/^{"status":"ok".*Cut to fit/);
  });

  test('that reports an error with a 200 has its words shown', async () => {
    const { task } = await run('plain', fails(200, { message: 'No route to the model.' }));
    await eventually(async () => /No route to the model/.test((await client.status(task)).waitingFor[0].lastError));
    await client.cancel(task);
  });
});

describe.concurrent('an agent with an output schema', () => {
  test('ends through one forced step whose result is validated', async () => {
    const { task, requests } = await run(
      'typed',
      says('I paid two.'),
      calls('final_answer', { paid: -2 }),
      calls('final_answer', { paid: '2' }),
    );
    expect(await client.result(task)).toMatchObject({ status: 'completed', output: { paid: 2 } });
    expect(requests[1].tools.map((tool) => tool.function.name)).toEqual(['final_answer']);
    expect(requests[1].tool_choice).not.toBe('auto');
    expect(JSON.stringify(requests[2].messages.slice(-2))).toMatch(/invalid_args.*paid/);
  });

  test.each([400, 500])('is asked without force when a provider answers force with %i', async (status) => {
    const unforced = ({ tool_choice }) =>
      tool_choice === 'auto'
        ? says('```json\n{"paid": 3}\n```')
        : fails(status, { message: status === 500 ? 'Bad tool_choice.' : 'No.' });
    expect((await resultOf('typed', says('Done.'), unforced)).output).toEqual({ paid: 3 });
  });

  test('takes JSON text from a model that cannot be forced, and an output that is no object', async () => {
    expect((await resultOf('typed', says('Done.'), says('{"paid": 3}'))).output).toEqual({ paid: 3 });
    expect((await resultOf('listed', says('Done.'), calls('final_answer', { value: ['a'] }))).output).toEqual(['a']);
  });

  test('goes on working after one empty reply, and concludes after two', async () => {
    const answers = [says(''), calls('echo', { n: 1 }), says(''), says(''), calls('final_answer', { paid: 1 })];
    const { task, requests } = await run('typed', ...answers);
    expect((await client.result(task)).output).toEqual({ paid: 1 });
    expect(requests.map(({ tools }) => tools[0].function.name)).toEqual([...Array(4).fill('echo'), 'final_answer']);
  });

  test('asks an operator when its answer keeps being cut off', async () => {
    const cut = Array(3).fill(says('{"paid"', 'length'));
    const { task } = await run('typed', says('Done.'), ...cut, says('{"paid": 3}'));
    await client.decide({ request: await requestOf(task), verdict: 'retry', key: operator.key });
    expect((await client.result(task)).output).toEqual({ paid: 3 });
  });

  test('fails if no answer ever fits', async () => {
    expect(await resultOf('typed', says('Done.'))).toMatchObject({
      status: 'failed',
      error: { message: expect.stringMatching(/output schema/) },
      usage: { steps: 4 },
    });
  });
});
