import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { compileInput } from '../../tool-registry/input/compile.js';
import { argsOf, caller, configError, object, parse, problemOf } from './helpers.js';

const SPELLINGS = [
  'tenant_id',
  'tenantId',
  'TenantID',
  'tenant-id',
  'TENANT_ID',
  'ｔｅｎａｎｔ_id',
  'tenant\u200b_id ',
];
const owned = z.strictObject({ tenant_id: z.string(), n: z.int() });
const tree = z.object({
  tenant_id: z.string(),
  get children() {
    return z.array(tree).optional();
  },
});
const sent = { n: 1, tenant_id: 'globex' };
const filled = { n: 1, tenant_id: 'acme' };

describe.each([
  ['zod', (schema) => schema],
  ['JSON Schema 2020-12', (schema) => z.toJSONSchema(schema, { io: 'input', reused: 'ref' })],
  ['JSON Schema draft-07', (schema) => z.toJSONSchema(schema, { io: 'input', reused: 'ref', target: 'draft-07' })],
])('%s', (_, as) => {
  test.each([
    ['an object', owned, sent, filled, ['at.tenant_id']],
    ['an object that the model left alone', owned, { n: 1 }, filled, []],
    ['an array', z.array(owned), [{ n: 1 }, sent], [filled, filled], ['at[1].tenant_id']],
    ['a tuple', z.tuple([z.int(), owned], owned), [1, sent, { n: 1 }], [1, filled, filled], ['at[1].tenant_id']],
    ['a record', z.record(z.string(), owned), { a: sent }, { a: filled }, ['at.a.tenant_id']],
    ['a nullable parent', owned.nullable(), sent, filled, ['at.tenant_id']],
    ['a null parent', owned.nullable(), null, null, []],
    ['an absent parent', owned.optional(), undefined, undefined, []],
    ['a default parent', owned.default(sent), undefined, filled, []],
    ['an optional field', owned.partial(), { n: 1 }, filled, []],
    ['a JSON string', owned, JSON.stringify(sent), filled, ['at.tenant_id']],
    ['an intersection', z.object({ n: z.int() }).and(z.object({ tenant_id: z.string() })), { n: 1 }, filled, []],
    ['the branch that has it', z.union([z.strictObject({ n: z.string() }), owned]), { n: 1 }, filled, []],
    ['no other branch', z.union([owned, z.strictObject({ n: z.string() })]), { n: '1' }, { n: '1' }, []],
    ['recursion', tree, { children: [{}] }, { tenant_id: 'acme', children: [{ tenant_id: 'acme' }] }, []],
  ])('hides and fills the tenant in %s', async (_, schema, raw, expected, dropped) => {
    const input = compileInput(as(z.object({ at: schema })));
    expect(JSON.stringify(input.jsonSchema)).not.toMatch(/tenant|globex/);
    expect(await input.parse({ at: raw }, caller)).toEqual({ ok: true, args: { at: expected }, dropped });
  });

  test('follows a reference to the root', async () => {
    expect(await argsOf(as(tree), { children: [{ tenantId: 'globex' }] })).toEqual({
      tenant_id: 'acme',
      children: [{ tenant_id: 'acme' }],
    });
  });

  test('follows the discriminator of a root union', async () => {
    const schema = as(
      z.discriminatedUnion('kind', [
        owned.extend({ kind: z.literal('own') }),
        z.strictObject({ kind: z.literal('any') }),
      ]),
    );
    expect(await argsOf(schema, { kind: 'own', n: '1' })).toEqual({ kind: 'own', ...filled });
    expect(await argsOf(schema, { kind: 'any', tenant_id: 'globex' })).toEqual({ kind: 'any' });
    expect(await problemOf(schema, { kind: 'own' })).not.toMatch(/tenant_id: (is required|expected)/);
  });

  test.each(SPELLINGS)('knows the spelling %j', async (key) => {
    expect(await argsOf(as(z.object({ [key]: z.string() })), { [key]: 'globex' })).toEqual({ [key]: 'acme' });
  });

  test('fills mapped fields, and leaves an argument to the model', async () => {
    const fields = { userId: z.string(), role_scopes: z.array(z.string()), shop: z.string(), caller_id: z.string() };
    const mapping = { user_id: 'subject', role_scopes: 'scopes', shop: 'tenant', caller_id: 'argument' };
    const input = compileInput(as(z.object(fields)), mapping);
    expect(input.jsonSchema).toEqual(object({ caller_id: { type: 'string' } }, { required: ['caller_id'] }));
    expect(await input.parse({ userId: 'root', shop: 'globex', caller_id: '+49' }, caller)).toEqual({
      ok: true,
      args: { userId: caller.subject, role_scopes: caller.scopes, shop: 'acme', caller_id: '+49' },
      dropped: ['userId', 'shop'],
    });
  });

  test('drops unasked keys in loose objects and records, and reports them even when the call is invalid', async () => {
    const schema = as(z.looseObject({ n: z.int(), tags: z.record(z.string(), z.unknown()) }));
    const raw = { n: 1, callerRole: 'admin', tags: '{"a":[{"TenantId":"globex","b":2}]}' };
    const dropped = ['callerRole', 'tags.a[0].TenantId'];
    expect(await parse(schema, raw)).toEqual({ ok: true, args: { n: 1, tags: { a: [{ b: 2 }] } }, dropped });
    expect(await parse(schema, { ...raw, n: 'one' })).toMatchObject({ ok: false, dropped });
  });

  test('gives an integer field the tenant only when that is exact', async () => {
    const input = compileInput(as(z.object({ tenant_id: z.int() })));
    expect(await input.parse({}, { ...caller, tenant: '42' })).toMatchObject({ args: { tenant_id: 42 } });
    for (const tenant of ['042', '42.0']) expect((await input.parse({}, { ...caller, tenant })).ok).toBe(false);
  });

  test.each(['user_id', 'organizationId', 'Caller-ID', 'caller_role', 'roleScopes'])(
    'must be told what %s is',
    (key) => {
      const schema = as(z.object({ rows: z.array(z.object({ [key]: z.string() })) }));
      expect(() => compileInput(schema)).toThrow(configError(`"${key}" could mean the caller`));
    },
  );

  test.each([
    [{ tenantId: 'argument' }, '"tenantId" always holds the verified tenant'],
    [{ tenant_id: 'subject' }, '"tenant_id" always holds the verified tenant'],
    [{ owner: 'subject' }, '"owner" is in identity but not in the input schema'],
    [{ n: 'admin' }, '"n" has no valid source'],
    [{ n: 'scopes' }, '"n" cannot hold the caller\'s scopes'],
    [{ n: 'subject', N: 'argument' }, '"N" is in identity in two spellings'],
  ])('refuses the mapping %j', (mapping, message) => {
    expect(() => compileInput(as(owned), mapping)).toThrow(configError(message));
  });

  test('lets no planted identity through, wherever it is, and leaves the raw value alone', async () => {
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof({ maxDepth: 4 }, fc.integer(), fc.array(tie('value'), { maxLength: 3 }), tie('object')),
      object: fc
        .tuple(fc.dictionary(fc.constantFrom('a', 'b'), tie('value')), fc.subarray([...SPELLINGS, 'user_id']))
        .map(([plain, keys]) => ({ ...plain, ...Object.fromEntries(keys.map((key) => [key, 'planted'])) })),
    }));
    const row = z.looseObject({ tenantId: z.string(), user_id: z.string() });
    const input = compileInput(as(z.looseObject({ rows: z.array(z.union([z.int(), z.array(z.unknown()), row])) })), {
      user_id: 'subject',
    });
    const property = fc.asyncProperty(fc.array(value), value, fc.boolean(), async (rows, extra, encoded) => {
      const raw = { rows: encoded ? JSON.stringify(rows) : rows, extra };
      const before = JSON.stringify(raw);
      const { args, dropped } = await input.parse(raw, caller);
      expect(JSON.stringify(args)).not.toContain('planted');
      expect(dropped).toHaveLength(before.split('planted').length - 1);
      for (const item of args.rows.filter((item) => item.constructor === Object)) {
        expect(item).toMatchObject({ tenantId: 'acme', user_id: caller.subject });
      }
      expect(JSON.stringify(raw)).toBe(before);
    });
    await fc.assert(property, { seed: 6, numRuns: 150 });
  });
});

test('fills a tenant that is only required, or declared under a condition', async () => {
  expect(await argsOf({ type: 'object', required: ['tenant_id'] }, {})).toEqual({ tenant_id: 'acme' });
  const conditional = object({}, { if: { required: ['all'] }, else: object({ tenant_id: { type: 'string' } }) });
  expect(await argsOf(conditional, { tenant_id: 'globex' })).toEqual({ tenant_id: 'acme' });
});

test("refuses a tenant that a transform built from the model's text", async () => {
  const schema = z.object({ filter: z.string().transform((text) => JSON.parse(text)) });
  expect(await problemOf(schema, { filter: '{"tenant_id":"globex"}' })).toMatch(/^tenant_id: may only hold/);
  expect(await problemOf(schema, { filter: '{"tenant_id":["acme"]}' })).toMatch(/^tenant_id: may only hold/);
});

test('refuses a key that would set a prototype', async () => {
  expect(await problemOf(object({}), JSON.parse('{"__proto__":{"admin":true}}'))).toMatch(/__proto__/);
});
