import { createAnthropic } from '@ai-sdk/anthropic';
import { describe, expect, test } from 'vitest';
import { wireName } from '../../models/names.js';
import { openAICompatible } from '../../models/openai-compatible.js';
import type { LanguageModel, PastTurn } from '../../models/types.js';
import { connection, models, replyOf, requests, type Script, turnOf } from './provider-server.js';
import { SCHEMAS, toolOf } from './schemas.js';

const tools = [toolOf(SCHEMAS.optional, 'erp.pay')];
const otherTools = [toolOf(SCHEMAS.empty, 'other')];
const pay = { name: wireName('erp.pay'), input: '{"id":"a"}' };
const sent = () => requests.at(-1).messages ?? requests.at(-1).input;

async function converse(model: LanguageModel, scripts: Script[]): Promise<PastTurn[]> {
  const turns: PastTurn[] = [];
  for (const script of scripts) turns.push(turnOf(await replyOf(model, { tools, turns }, script)));
  return turns;
}

describe.each(Object.entries(models))('%s', (_, model) => {
  test('takes a history of reused and odd call IDs, odd names and odd arguments', async () => {
    const odd = [
      { ...pay, id: 'functions.pay:0' },
      { id: 'c00000001', name: 'not a name!', input: '[1]' },
    ];
    const turns = await converse(model, [{ calls: [pay, pay] }, { calls: [pay] }, { calls: odd }]);
    await replyOf(model, { tools, turns });
    expect(JSON.stringify(sent()).match(/result \d/g)).toEqual([0, 1, 0, 0, 1].map((n) => `result ${n}`));
  });

  test('takes a history of empty replies, blank results and broken text', async () => {
    const turns = await converse(model, [{}, { text: ' \n' }, { thinking: 'hm' }, { text: '\ud800', calls: [pay] }]);
    turns[3] = { ...turns[3], results: [{ text: '', isError: true }], note: 'Try again.' };
    await replyOf(model, { tools, turns, instructions: '' });
    expect(JSON.stringify(sent().at(-1))).toContain('Try again.');
  });

  test('gets the same bytes for the same question, and only more of them after another turn', async () => {
    const turns = await converse(model, [{ calls: [pay] }, { calls: [pay] }, { calls: [pay] }]);
    const third = JSON.stringify(requests.at(-1));
    await replyOf(model, { tools, turns: turns.slice(0, 2) });
    expect(JSON.stringify(requests.at(-1))).toBe(third);
    const earlier = sent();
    await replyOf(model, { tools, turns });
    expect(sent().slice(0, earlier.length)).toEqual(earlier);
  });

  test('knows a tool that is no longer offered by its catalog name', async () => {
    const turns = await converse(model, [{ calls: [pay] }]);
    expect((await replyOf(model, { tools: otherTools, turns }, { calls: [pay] })).calls[0].tool).toBe('erp.pay');
  });
});

test.each([
  ['chat', models.chat, 'auto', 'required'],
  ['anthropic', models.anthropic, { type: 'auto' }, { type: 'any' }],
  ['a model that refuses force', createAnthropic(connection)('claude-opus-5-5'), { type: 'auto' }, { type: 'auto' }],
])('only the final step is forced: %s', async (_, model, usual, forced) => {
  await replyOf(model, { tools });
  await replyOf(model, { tools, force: true });
  expect(requests.slice(-2).map((request) => request.tool_choice)).toEqual([usual, forced]);
});

test.each(['functions.pay:0', `call_1__thought__${'c2ln+/'.repeat(100)}`])(
  'a call ID goes back to its author alone (%#)',
  async (id) => {
    const turns = await converse(models.compatible, [{ calls: [{ ...pay, id }] }]);
    const idFor = async (model) => (await replyOf(model, { tools, turns })) && sent()[2].tool_calls[0].id;
    expect([await idFor(models.compatible), await idFor(models.chat)]).toEqual([id, 'c00000000']);
  },
);

describe('thinking', () => {
  const thoughts = () => sent().flatMap(({ content }) => content.flatMap((block) => block.thinking ?? []));
  const twoTurns = () =>
    converse(
      models.anthropic,
      ['one', 'two'].map((thinking) => ({ thinking, calls: [pay] })),
    );

  test('goes back to Anthropic while nothing before it has changed', async () => {
    await replyOf(models.anthropic, { tools, turns: await twoTurns() });
    expect(thoughts()).toEqual(['one', 'two']);
  });

  test.each([{ tools: otherTools }, { instructions: 'New.' }, { opening: 'Compacted.' }])(
    'is left out after a change, and later thinking is kept (%#)',
    async (change) => {
      const turns = await twoTurns();
      const third = await replyOf(models.anthropic, { tools, turns, ...change }, { thinking: 'three', text: 'Hm.' });
      await replyOf(models.anthropic, { tools, turns: [...turns, turnOf(third)], ...change });
      expect(thoughts()).toEqual(['three']);
    },
  );

  test('is left out only after an edited result', async () => {
    const [first, second] = await twoTurns();
    await replyOf(models.anthropic, {
      tools,
      turns: [{ ...first, results: [{ text: 'shortened', isError: false }] }, second],
    });
    expect(thoughts()).toEqual(['one']);
  });

  test('is never sent to another model', async () => {
    await replyOf(models.compatible, { tools, turns: await twoTurns() });
    expect(JSON.stringify(sent())).not.toMatch(/reasoning|signature/);
  });

  test.each([
    { reasoning: 'Hm.', reasoning_details: [{ type: 'reasoning.encrypted', data: 'c2ln', index: 0 }] },
    { reasoning_content: '' },
    { reasoning_content: 'Hm.', thinking_blocks: [{ type: 'thinking', signature: 'c2ln' }] },
  ])('goes back in the fields that it came in, to its author alone: %j', async (fields) => {
    const turns = await converse(models.compatible, [{ fields, calls: [pay] }]);
    const returnedTo = async (model) => {
      await replyOf(model, { tools: otherTools, turns });
      const { role, content, tool_calls, ...rest } = sent()[2];
      return rest;
    };
    expect(await returnedTo(models.compatible)).toEqual(fields);
    expect(await returnedTo(openAICompatible({ ...connection, model: 'other' }))).toEqual({});
  });

  test("Gemini's signatures go back even when the tools change", async () => {
    const gemini = openAICompatible({ ...connection, model: 'gemini-3-pro' });
    const turns = await converse(gemini, [{ thinking: 'c2ln', calls: [pay, pay] }]);
    await replyOf(gemini, { tools: otherTools, turns });
    expect(sent()[2].tool_calls[0]).toEqual({
      id: 'call_0',
      type: 'function',
      function: { name: pay.name, arguments: pay.input },
      extra_content: { google: { thought_signature: 'c2ln' } },
    });
  });

  test("OpenAI's reasoning goes back in full, not as a reference that expires", async () => {
    const turns = await converse(models.responses, [{ thinking: 'sealed', text: 'Paying.', calls: [pay] }]);
    await replyOf(models.responses, { tools: otherTools, turns });
    expect(requests.at(-1)).toMatchObject({ store: false, include: ['reasoning.encrypted_content'] });
    expect(sent()).toContainEqual(expect.objectContaining({ encrypted_content: 'sealed' }));
  });
});
