import { expect } from 'vitest';
import { compileInput } from '../../tool-registry/input/compile.js';

export const caller = { tenant: 'acme', subject: 'auth0|8f3', scopes: ['payments:write'] };

export const parse = (schema, raw, mapping?) => compileInput(schema, mapping).parse(raw, caller);

export async function argsOf(schema, raw, mapping?) {
  const parsed = await parse(schema, raw, mapping);
  if (!parsed.ok) expect.fail(parsed.problem);
  return parsed.args;
}

export async function problemOf(schema, raw, mapping?) {
  const parsed = await parse(schema, raw, mapping);
  if (parsed.ok) expect.fail(`accepted as ${JSON.stringify(parsed.args)}`);
  return parsed.problem;
}

export const object = (properties, rest = {}) => ({ type: 'object', properties, ...rest });

export const configError = (text) =>
  expect.objectContaining({ code: 'invalid_config', message: expect.stringContaining(text) });
