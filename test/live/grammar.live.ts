import { expect, test } from 'vitest';
import { ask } from '../../models/ask.js';
import { SCHEMAS, toolOf } from '../models/schemas.js';
import { model } from './server.js';

const question = {
  instructions: '',
  opening: 'Act.',
  turns: [],
  maxOutputTokens: 1,
  signal: new AbortController().signal,
};

// `openai` is what a server gets when its dialect is not named.
test.each(['llama.cpp', 'openai'] as const)(
  'llama.cpp compiles a grammar from every schema in the %s form',
  async (dialect) => {
    for (const [name, input] of Object.entries(SCHEMAS)) {
      const reply = await ask({ ...model, dialect }, { ...question, tools: [toolOf(input)], force: true });
      expect.soft(reply.kind === 'fault' && reply.message, name).toBe(false);
    }
  },
);

test('llama.cpp refuses a schema that was not translated', async () => {
  const reply = await ask(
    { ...model, dialect: 'plain' },
    { ...question, tools: [toolOf(SCHEMAS.formats)], force: true },
  );
  expect(reply.kind).toBe('fault');
});

test('a prompt that does not fit is a context overflow', async () => {
  const reply = await ask(model, { ...question, tools: [], opening: 'word '.repeat(300_000) });
  expect(reply).toMatchObject({ fault: 'context_overflow' });
});
