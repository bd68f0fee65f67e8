import { z } from 'zod';
import type { ToolSpec } from '../../models/types.js';

export const toolOf = (input: z.ZodType | object, name = 'act'): ToolSpec => ({
  name,
  description: 'Does it.',
  schema: input instanceof z.ZodType ? z.toJSONSchema(input, { io: 'input' }) : { ...input },
});

const tree = z.object({
  name: z.string(),
  note: z.string().optional(),
  get children() {
    return z.array(tree).optional();
  },
});
const party = z.object({ iban: z.string(), bic: z.string().optional() }).meta({ id: 'party' });
const method = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('card'), memo: z.string().optional() }),
  z.object({ kind: z.literal('wire'), memo: z.string().nullable() }),
]);

/** Schemas that strict modes trip over. */
export const SCHEMAS = {
  empty: z.object({}),
  optional: z.object({ id: z.string(), memo: z.string().optional(), count: z.int().default(1) }),
  nullable: z.object({ a: z.string().nullable(), b: z.string().nullish(), c: z.enum(['x', 'y']).nullish() }),
  formats: z.object({ url: z.url(), email: z.email(), id: z.uuid(), day: z.iso.date(), at: z.iso.datetime() }),
  patterns: z.object({
    amount: z.string().regex(/^\d+(?:\.\d{1,2})?$/),
    invoice: z.string().regex(/^INV-[A-Z\d]{4}$/),
    loose: z
      .string()
      .regex(/(?=.*a)\w/)
      .regex(/b/),
  }),
  bounds: z.object({
    count: z.int().min(1).max(9),
    rate: z.number().gt(0).multipleOf(0.5),
    text: z.string().min(3).max(50_000),
    list: z.array(z.string().max(200)).min(2).max(200),
  }),
  union: z.object({ method, either: z.union([z.string(), z.int()]) }),
  record: z.object({ tags: z.record(z.string(), z.object({ n: z.int().optional() })) }),
  open: z.looseObject({ id: z.string(), anything: z.unknown() }),
  tuple: z.object({ point: z.tuple([z.number(), z.string()]) }),
  intersection: {
    type: 'object',
    properties: {
      pair: {
        allOf: [
          { type: 'object', properties: { a: { type: 'string' } }, required: ['a'] },
          { properties: { b: { type: 'integer' } } },
        ],
      },
    },
  },
  shared: z.object({ from: party, to: party.optional() }),
  recursive: tree,
  rootUnion: method,
  rootList: z.array(z.string()),
  draft7: {
    type: 'object',
    properties: {
      a: { $ref: '#/definitions/a~1b' },
      b: { type: ['integer', 'null'], minimum: 1 },
      c: { type: 'object' },
    },
    definitions: { 'a/b': { type: 'array', uniqueItems: true } },
  },
};
