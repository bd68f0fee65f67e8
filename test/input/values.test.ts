import { randomUUID } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { limits } from '../../protocol/limits.js';
import { compileInput, compileValue } from '../../tool-registry/input/compile.js';
import { argsOf, caller, configError, object, problemOf } from './helpers.js';

describe.each([
  ['zod', (schema) => z.object({ v: schema })],
  ['JSON Schema', (schema) => z.toJSONSchema(z.object({ v: schema }), { io: 'input' })],
])('coercion with %s', (_, holding) => {
  test.each([
    ['5', z.int(), 5],
    ['-1.50', z.number(), -1.5],
    ['true', z.boolean(), true],
    ['2', z.literal([1, 2]), 2],
    ['5', z.int().nullable(), 5],
    ['["1", 2]', z.array(z.int()), [1, 2]],
    ['{"n": "1"}', z.object({ n: z.int() }), { n: 1 }],
    ['5', z.union([z.int(), z.string()]), '5'],
    ['[1]', z.union([z.array(z.int()), z.string()]), '[1]'],
    ['{"a": 1}', z.string(), '{"a": 1}'],
    ['5', z.unknown(), '5'],
    [{ n: '5' }, z.union([z.object({ n: z.int() }), z.looseObject({})]), { n: '5' }],
  ])('reads %j (case %#)', async (v, schema, expected) => {
    expect(await argsOf(holding(schema), { v })).toEqual({ v: expected });
  });

  test.each([
    [12.5, z.string()],
    ['007', z.int()],
    ['', z.number()],
    ['0x10', z.int()],
    ['12e3', z.int()],
    ['1,000', z.number()],
    ['1.5', z.int()],
    ['9007199254740993', z.number()],
    ['0.1234567890123456789', z.number()],
    ['[9007199254740993]', z.array(z.number())],
    ['{"n": 1, "n": 2}', z.object({ n: z.int() })],
    ['[1, 2', z.array(z.int())],
    ['null', z.int().nullable()],
    ['1', z.boolean()],
    ['a', z.array(z.string())],
  ])('refuses %j', async (v, schema) => {
    expect(await problemOf(holding(schema), { v })).toMatch(/^v: /);
  });
});

describe('problems', () => {
  const schema = z.strictObject({ id: z.string(), lines: z.array(z.object({ unit: z.enum(['kg', 'l']) })) });
  const raw = { lines: [{ unit: 'lb' }], memo: 1 };

  test('name each field and what was expected', async () => {
    expect(await problemOf(schema, raw)).toMatch(/^id: expected string.*; lines\[0\]\.unit: .*"kg"\|"l".*"memo"/);
    expect(await problemOf(z.toJSONSchema(schema), raw)).toBe(
      'id: is required; memo: is not a known field; lines[0].unit: must be one of ["kg","l"]',
    );
  });

  test('look into unions', async () => {
    const union = z.object({ to: z.union([z.int(), z.object({ iban: z.string() })]) });
    expect(await problemOf(union, { to: {} })).toMatch(/^to\.iban: expected string/);
    expect(await problemOf(union, { to: true })).toMatch(/^to: expected number.*, or expected object/);
  });

  test('stay brief', async () => {
    expect(await problemOf(schema, { id: '1', lines: Array(500).fill({}) })).toMatch(/^.{1,800}; and 490 more$/);
  });

  test('come from async refinements, and from ones that throw', async () => {
    const known = z.object({ id: z.string().refine(async (id) => id === 'a', 'no such invoice') });
    expect(await argsOf(known, { id: 'a' })).toEqual({ id: 'a' });
    expect(await problemOf(known, { id: 'b' })).toBe('id: no such invoice');
    const broken = z.object({}).refine(() => Promise.reject(new Error('the ERP is down')));
    expect(await problemOf(broken, {})).toBe('the ERP is down');
  });
});

describe('defaults', () => {
  test('of a JSON Schema apply only where they fit it', async () => {
    const schema = object({
      page: { type: 'integer', default: 1 },
      memo: { type: 'string', default: null },
      size: { type: 'integer', default: '5' },
      rows: { type: 'array', items: object({ unit: { enum: ['kg'], default: 'lb' }, n: { default: 0 } }) },
    });
    expect(await argsOf(schema, { rows: [{}, {}] })).toEqual({ page: 1, rows: [{ n: 0 }, { n: 0 }] });
  });

  test.each([
    z.int().min(1).default(0),
    z.int().min(1).default(0).describe('Page size.').optional(),
    z.int().min(1).default(0).transform(String),
    z.string().transform(Number).pipe(z.int().min(1)).default(0),
    z.string().refine(Boolean).default(''),
  ])('of zod that break their schema stop the start (case %#)', (size) => {
    expect(() => compileInput(z.object({ page: z.object({ size }) }))).toThrow(
      configError('"page.size" has a default'),
    );
  });

  test('of zod that fail an async refinement refuse the call', async () => {
    const account = z.string().refine(async (name) => name === 'main');
    expect(await argsOf(z.object({ account: account.default('main') }), {})).toEqual({ account: 'main' });
    expect(await problemOf(z.object({ account: account.default('old') }), {})).toMatch(/"account" has a default/);
  });

  test('of zod may stand for the result of a transform, or be computed for each call', async () => {
    const input = compileInput(
      z.object({ n: z.string().transform(Number).default(5), id: z.uuid().default(randomUUID) }),
    );
    const [first, second] = await Promise.all([input.parse({}, caller), input.parse({}, caller)]);
    expect(first.args.n).toBe(5);
    expect(first.args.id).not.toBe(second.args.id);
  });
});

describe('arguments', () => {
  test('are the output, as storage would give it back', async () => {
    const schema = z.object({ code: z.string().toUpperCase(), gone: z.string().transform(() => undefined) });
    expect(await argsOf(schema, { code: 'eur', gone: '' })).toStrictEqual({ code: 'EUR' });
  });

  test('must be a JSON object within the limits', async () => {
    const nested = (depth) => (depth === 0 ? 1 : { a: nested(depth - 1) });
    const dated = z.object({ on: z.string().transform((text) => new Date(text)) });
    expect(await problemOf(dated, { on: '2026-01-01' })).toBe('on is a Date');
    expect(await problemOf({}, [])).toBe('the arguments must be an object');
    expect(await problemOf({}, { a: '\ud800' })).toMatch(/lone surrogate/);
    expect(await problemOf({}, { a: 'é'.repeat(limits.argumentBytes / 2) })).toMatch(/the limit is 65536/);
    expect(await argsOf({}, nested(limits.nesting))).toEqual(nested(limits.nesting));
    expect(await problemOf({}, nested(limits.nesting + 1))).toMatch(/nested too deeply/);
  });

  test('follow formats and cents', async () => {
    const schema = object({ on: { type: 'string', format: 'date' }, price: { multipleOf: 0.01, format: 'money' } });
    expect(await argsOf(schema, { price: 19.99 })).toEqual({ price: 19.99 });
    expect(await problemOf(schema, { on: '2026-02-30', price: 0.001 })).toMatch(/^on: .*; price: /);
  });

  test('are checked even when a schema calls itself async or shares its ID', async () => {
    for (const type of ['integer', 'boolean']) {
      expect(await problemOf(object({ a: { type } }, { $async: true, $id: 'same' }), { a: [] })).toContain(type);
    }
  });
});

test.each([
  [z.object({ due: z.date() }), '"due" is a date'],
  [z.object({ due: z.coerce.date().optional() }), '"due" is a date'],
  [z.object({ lines: z.array(z.object({ cents: z.bigint() })) }), '"lines.cents" is a bigint'],
  [z.object({ ids: z.set(z.string()) }), '"ids" is a set'],
  [z.string(), 'must describe an object'],
  [undefined, 'neither a zod schema nor a JSON Schema'],
  [{ id: z.string() }, 'The schema is not valid: id is a'],
  [object({ a: { type: 'float' } }), 'properties.a.type'],
  [object({ a: { pattern: '(' } }), '/(/'],
  [object({ a: { enum: [] } }), 'enum'],
  [object({ a: { $ref: '#/$defs/gone' } }), '#/$defs/gone'],
  [object({ a: { $ref: 'other.json' } }), 'other.json'],
  [object({ a: { $ref: '#/parts/a' } }, { parts: { a: object({ tenant_id: {} }) } }), '#/parts/a'],
  [{ anyOf: [{ $ref: '#' }] }, 'leads back to itself'],
])('an unusable schema stops the start (case %#)', (schema, message) => {
  expect(() => compileInput(schema)).toThrow(configError(message));
});

test.each([
  [{ type: 'string', pattern: '^[\\w-.]+$' }, 'a-b', 'a b'],
  [{ type: 'number', minimum: 0, exclusiveMinimum: true }, 1, 0],
  [{ nullable: true, allOf: [{ type: 'integer' }] }, 1, 'a'],
])('a schema in an older style is enforced: %j', async (field, good, bad) => {
  expect(await argsOf(object({ field }), { field: good })).toEqual({ field: good });
  expect(await problemOf(object({ field }), { field: bad })).toContain('field');
});

test('the fingerprint follows meaning and not wording', () => {
  const print = (shape, mapping?) => compileInput(z.object(shape), mapping).fingerprint;
  const text = z.string();
  expect(print({ a: text.meta({ title: 'A', description: 'An a.', examples: ['a'] }) })).toBe(print({ a: text }));
  expect(print({ a: text.default(randomUUID) })).toBe(print({ a: text.default(randomUUID) }));
  const distinct = [
    print({ a: text }),
    print({ a: text.max(5) }),
    print({ a: text }, { a: 'subject' }),
    print({ a: text }, { a: 'tenant' }),
    print({ a: text, tenant_id: text }),
    print({ a: text, description: text.optional() }),
    print({ a: text, description: z.int().optional() }),
    ...['a', 'b'].map((title) => compileInput(object({ a: { const: { title } } })).fingerprint),
  ];
  expect(new Set(distinct).size).toBe(distinct.length);
});

describe('compileValue', () => {
  test('takes any root, and coerces only when asked', async () => {
    const counts = compileValue(z.array(z.int()));
    expect(counts.jsonSchema.type).toBe('array');
    expect(await counts.parse(['1'])).toMatchObject({ ok: false, problem: expect.stringMatching(/^\[0\]: /) });
    expect(await counts.parse(['1'], { coerce: true })).toEqual({ ok: true, value: [1] });
  });

  test('leaves identity alone', async () => {
    const value = { tenant_id: 'globex', user_id: 'u1' };
    expect(await compileValue(z.looseObject({ user_id: z.string() })).parse(value)).toEqual({ ok: true, value });
  });

  test('lets the schema judge an absent value', async () => {
    expect(await compileValue(z.int().default(3)).parse(undefined)).toEqual({ ok: true, value: 3 });
    expect(await compileValue(z.int().optional()).parse(undefined)).toEqual({ ok: true, value: null });
    expect(await compileValue(object({})).parse(undefined)).toEqual({
      ok: false,
      problem: 'the value: must be object',
    });
  });
});

test.each([
  ['(?i)^(open|paid)$', 'OPEN', 'lost'],
  ['^(?i)inv-[\\w-.]+$', 'INV-1.a', 'xINV-1'],
  ['(?i)(?s)^a.b$', 'A\nB', 'ab'],
  ['(?isu)^a.b$', 'A\nB', 'A\n\nB'],
  ['^(open|paid)$', 'open', 'OPEN'],
])('the pattern %s takes %j and not %j', async (pattern, good, bad) => {
  const schema = object({ v: { type: 'string', pattern } });
  expect(await argsOf(schema, { v: good })).toEqual({ v: good });
  expect(await problemOf(schema, { v: bad })).toContain('must match pattern');
});
