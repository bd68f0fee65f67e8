import { Ajv2020 } from 'ajv/dist/2020.js';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { dialectOf } from '../../models/dialects.js';
import { wireName } from '../../models/names.js';
import { offer, schemaProblems } from '../../models/offer.js';
import type { DialectName } from '../../models/types.js';
import { models, replyOf, requests } from './provider-server.js';
import { SCHEMAS, toolOf } from './schemas.js';

// Each schema is compiled to be used once, so optimising its code would cost more than it saves.
const ajv = new Ajv2020({ strict: false, validateFormats: false, code: { optimize: false } });
const offered = (input, dialect: DialectName) =>
  offer([toolOf(input)], dialectOf({ ...models.compatible, dialect }))[0];
const fields = (count: number, field: z.ZodType) =>
  z.object(Object.fromEntries(Array.from({ length: count }, (_, index) => [`f${index}`, field])));

describe.each(Object.entries(models))('%s', (provider, model) => {
  test.each(Object.entries(SCHEMAS))('accepts the %s schema', async (name, input) => {
    await replyOf(model, { tools: [toolOf(input)] });
    const [tool] = requests.at(-1).tools;
    expect((tool.function ?? tool).strict).toBe(!(provider === 'anthropic' && name === 'recursive'));
  });
});

test('the test server refuses a schema that was not translated', async () => {
  const tools = [
    { type: 'function', name: 'act', inputSchema: toolOf(SCHEMAS.optional).schema, strict: true },
  ] as const;
  const prompt = [{ role: 'user', content: [{ type: 'text', text: 'Pay.' }] }] as const;
  for (const model of [models.chat, models.responses, models.anthropic]) {
    await expect(model.doGenerate({ prompt, tools })).rejects.toMatchObject({ statusCode: 400 });
  }
});

test.each([
  ['optional', { id: 'a', memo: null, count: null }, { id: 'a' }],
  ['nullable', { a: null, b: null, c: { _omit: true } }, { a: null, b: null }],
  ['union', { method: { kind: 'card', memo: null }, either: 1 }, { method: { kind: 'card' }, either: 1 }],
  [
    'union',
    { method: { kind: 'wire', memo: null }, either: '1' },
    { method: { kind: 'wire', memo: null }, either: '1' },
  ],
  ['record', { tags: { _entries: [{ key: '_json', value: { n: null } }] } }, { tags: { _json: {} } }],
  [
    'open',
    { id: 'a', anything: { _json: '[{"x":null}]' }, _entries: [{ key: 'k', value: null }] },
    { id: 'a', anything: [{ x: null }], k: null },
  ],
  ['intersection', { pair: { a: 'a', b: null } }, { pair: { a: 'a' } }],
  ['shared', { from: { iban: 'a', bic: null }, to: null }, { from: { iban: 'a' } }],
  [
    'recursive',
    {
      name: 'a',
      note: null,
      children: [{ name: 'b', note: null, children: [{ name: 'c', note: null, children: null }] }],
    },
    { name: 'a', children: [{ name: 'b', children: [{ name: 'c' }] }] },
  ],
  ['rootUnion', { _value: { kind: 'card', memo: null } }, { kind: 'card' }],
  ['rootList', { _value: ['a'] }, ['a']],
])("OpenAI's form of %s decodes to the tool's own", (name, wire, own) => {
  const tool = offered(SCHEMAS[name], 'openai');
  expect(ajv.validate(tool.wire.inputSchema, wire), ajv.errorsText()).toBe(true);
  expect(tool.decode(wire)).toStrictEqual(own);
  expect(tool.decode(own), 'from a server that ignores strict mode').toStrictEqual(own);
});

test('a null for a required field is left for validation to refuse', () => {
  expect(offered(SCHEMAS.optional, 'openai').decode({ id: null })).toEqual({ id: null });
});

/** A zod schema together with its values, each in the tool's own form and in the wire form. */
function samples(dialect: DialectName) {
  const closed = dialect === 'openai' || dialect === 'anthropic';
  const same = (schema, values) => ({ schema, pairs: values.map((value) => [value, value]) });
  const unknown = {
    schema: z.unknown(),
    pairs: fc.constantFrom([null, null], [{ a: [null] }, closed ? { _json: '{"a":[null]}' } : { a: [null] }]),
  };
  const absent = (schema) =>
    dialect !== 'openai' ? {} : { x: schema.safeParse(null).success ? { _omit: true } : null };
  const optional = ({ schema, pairs }, tag: string) => ({
    schema: z.object({ tag: z.literal(tag), x: schema.optional() }),
    pairs: fc.oneof(
      fc.constant([{ tag }, { tag, ...absent(schema) }]),
      pairs.map(([own, wire]) => [
        { tag, x: own },
        { tag, x: wire },
      ]),
    ),
  });
  const build = (depth: number) => {
    const leaf = fc.constantFrom(same(z.string(), fc.string()), same(z.int(), fc.integer()), unknown);
    if (depth === 0) return leaf;
    const inner = build(depth - 1);
    return fc.oneof(
      inner.map((sample) => optional(sample, 'a')),
      inner.map(({ schema, pairs }) => ({
        schema: schema.nullable(),
        pairs: fc.oneof(pairs, fc.constant([null, null])),
      })),
      inner.map(({ schema, pairs }) => ({
        schema: z.array(schema),
        pairs: pairs.map(([own, wire]) => [[own], [wire]]),
      })),
      inner.map(({ schema, pairs }) => ({
        schema: z.record(z.string(), schema),
        pairs: pairs.map(([own, value]) => [{ k: own }, closed ? { _entries: [{ key: 'k', value }] } : { k: value }]),
      })),
      fc.tuple(inner, inner).map(([left, right]) => {
        const [a, b] = [optional(left, 'a'), optional(right, 'b')];
        return { schema: z.union([a.schema, b.schema]), pairs: fc.oneof(a.pairs, b.pairs) };
      }),
    );
  };
  return build(3)
    .map((sample) => optional(sample, 'root'))
    .chain(({ schema, pairs }) => fc.tuple(fc.constant(schema), pairs));
}

test.each(['openai', 'anthropic', 'vllm', 'llama.cpp'] as const)(
  'any value has a %s form that decodes back to it',
  (dialect) => {
    const roundTrip = fc.property(samples(dialect), ([schema, [own, wire]]) => {
      const tool = offered(schema, dialect);
      fc.pre(tool.wire.strict === true);
      expect(ajv.validate(tool.wire.inputSchema, wire), ajv.errorsText()).toBe(true);
      expect(tool.decode(wire)).toEqual(own);
    });
    fc.assert(roundTrip, { seed: 1, numRuns: 100 });
  },
);

test('what a dialect drops is told in the description', () => {
  const properties = (input, dialect) => offered(input, dialect).wire.inputSchema.properties;
  expect(properties(SCHEMAS.bounds, 'anthropic').count).toEqual({
    type: 'integer',
    description: 'Must satisfy {"minimum":1,"maximum":9}.',
  });
  expect(properties(SCHEMAS.bounds, 'openai').count).toEqual({ type: 'integer', minimum: 1, maximum: 9 });
  expect(properties(SCHEMAS.bounds, 'llama.cpp').rate.description).toContain('"exclusiveMinimum":0');
  expect(properties(SCHEMAS.bounds, 'vllm').rate.description).toBe('Must satisfy {"multipleOf":0.5}.');
  expect(properties(SCHEMAS.formats, 'openai').url.description).toContain('uri');
  expect(properties(SCHEMAS.optional, 'openai').count.description).toBe('Default: 1.');
  expect(properties(SCHEMAS.patterns, 'llama.cpp').amount).toEqual({
    type: 'string',
    pattern: '^[0-9]+(\\.[0-9]{1,2})?$',
  });
  expect(properties(SCHEMAS.patterns, 'openai').loose.description).toMatch(/\(\?=.*"b"/);
});

test.each(['^.+$', '^[^a]$', '^a|b$', '^(a)|(b)$', '^a+?$', 'abc', '^[A-z]$'])(
  'the pattern %s is told, not enforced',
  (pattern) => {
    const { properties } = offered(z.object({ a: z.string().regex(new RegExp(pattern)) }), 'llama.cpp').wire
      .inputSchema;
    expect(properties.a).toEqual({ type: 'string', description: `Must satisfy ${JSON.stringify({ pattern })}.` });
  },
);

test("a tool that would overdraw Anthropic's budget for the request goes without strict mode", async () => {
  const inputs = [
    fields(20, z.string().optional()),
    fields(5, z.string().optional()),
    fields(16, z.string().nullable()),
    fields(1, z.string().nullable()),
    fields(4, z.string().optional()),
  ];
  await replyOf(models.anthropic, { tools: inputs.map((input, index) => toolOf(input, `tool${index}`)) });
  expect(requests.at(-1).tools.map(({ strict }) => strict)).toEqual([true, false, true, false, true]);
});

test.each([
  ['anthropic', SCHEMAS.recursive, 'it is recursive'],
  ['anthropic', z.array(SCHEMAS.recursive), 'it is recursive'],
  ['chat', z.object({ code: z.enum(Array.from({ length: 1001 }, (_, n) => `c${n}`)) }), '1001 enum values'],
  ['chat', Array.from({ length: 11 }).reduce((inner) => z.object({ inner }), z.string()), '11 levels'],
  ['chat', z.object({ _entries: z.string() }), 'a field named _entries'],
])('a schema with no strict form for %s is reported, and still offered', async (provider, input, cause) => {
  const tool = toolOf(input);
  expect(schemaProblems(models[provider], tool)).toEqual([expect.stringContaining(cause)]);
  await replyOf(models[provider], { tools: [tool] });
  const [sent] = requests.at(-1).tools;
  expect(ajv.compile(sent.input_schema ?? sent.function.parameters)).toBeTypeOf('function');
});

test('an unknown provider gets the schema as it is', () => {
  const tool = toolOf(SCHEMAS.record);
  const model = { specificationVersion: 'v4', provider: 'other', modelId: 'm', doGenerate: async () => ({}) } as const;
  expect(offer([tool], dialectOf(model))[0].wire).toEqual({
    type: 'function',
    name: 'act',
    description: 'Does it.',
    inputSchema: tool.schema,
  });
  expect(schemaProblems(model, tool)).toEqual([]);
});

test('names that differ stay different, in a form that providers accept', () => {
  const names = ['car_rental', 'car.rental', 'car/rental', wireName('car.rental'), 'x'.repeat(127), 'x'.repeat(128)];
  expect(new Set(names.map(wireName)).size).toBe(names.length);
  for (const name of names) expect(wireName(name)).toMatch(/^[\w-]{1,64}$/);
  expect(wireName('car_rental')).toBe('car_rental');
});
