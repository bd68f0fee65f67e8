import { expect, test } from 'vitest';
import { ask } from '../../models/ask.js';
import { dialectOf } from '../../models/dialects.js';
import { offer } from '../../models/offer.js';
import type { DialectName } from '../../models/types.js';
import { SCHEMAS, toolOf } from '../models/schemas.js';
import { llama, model } from './server.js';

/** llama-server only logs a grammar that it cannot compile, and then writes freely. So look at what it writes. */
async function isEnforced(input: object, dialect: DialectName): Promise<boolean> {
  const [{ wire }] = offer([toolOf(input)], dialectOf({ ...model, dialect }));
  const request = { prompt: 'Once upon a', json_schema: wire.inputSchema, n_predict: 1, temperature: 0 };
  return (await llama('/completion', request)).content.startsWith('{');
}

// `openai` is what a server gets when its dialect is not named.
test.each(['llama.cpp', 'openai'] as const)('llama.cpp enforces every schema in the %s form', async (dialect) => {
  for (const [name, input] of Object.entries(SCHEMAS)) expect.soft(await isEnforced(input, dialect), name).toBe(true);
});

test("llama.cpp does not enforce zod's own form of a date", async () => {
  const refused = (error: Error) => (/answered 400/.test(error.message) ? false : Promise.reject(error));
  expect(await isEnforced(SCHEMAS.formats, 'plain').catch(refused)).toBe(false);
});

test('a prompt that does not fit is a context overflow', async () => {
  const opening = 'word '.repeat(300_000);
  const reply = await ask(model, {
    instructions: '',
    opening,
    turns: [],
    tools: [],
    signal: new AbortController().signal,
  });
  expect(reply).toMatchObject({ fault: 'context_overflow' });
});
