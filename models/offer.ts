import type { LanguageModelV3FunctionTool } from '@ai-sdk/provider';
import { isObject, type Json, type JsonObject } from '../protocol/json.js';
import { mapSchema } from '../protocol/schema.js';
import { decode } from './decode.js';
import { type Dialect, dialectNameOf, dialectOf, type Size } from './dialects.js';
import { wireName } from './names.js';
import { MARKER, toStrict } from './strict-schema.js';
import type { LanguageModel, ToolSpec } from './types.js';
import { Inexpressible } from './variants.js';

export interface OfferedTool {
  name: string;
  wire: LanguageModelV3FunctionTool;
  decode(args: Json): Json;
  /** Why the provider will not enforce this tool's schema, though it has a strict mode. */
  whyNotStrict?: string;
}

interface Forms {
  /** Providers want one object at the top, so any other schema travels inside one. */
  wrapped: boolean;
  loose: JsonObject;
  strict: { schema: JsonObject; size: Size } | string;
}

const COUNTED: Record<keyof Size, string> = {
  tools: 'strict tools',
  properties: 'properties',
  optional: 'optional fields',
  unions: 'unions',
  levels: 'levels of nesting',
  enumValues: 'enum values',
  chars: 'characters of names and values',
};

const cache = new WeakMap<object, Map<Dialect, Forms>>();

/** The tools of one request. Each is strict if it can be, and earlier ones come first in a shared budget. */
export function offer(tools: ToolSpec[], dialect: Dialect | undefined): OfferedTool[] {
  const spent: Size[] = [];
  return tools.map(({ name, description, schema }) => {
    const wire = { type: 'function', name: wireName(name), description, inputSchema: schema } as const;
    if (!dialect) return { name, wire, decode: (args) => args };

    const root = schema as JsonObject;
    const { wrapped, loose, strict } = cachedForms(root, dialect);
    const unwrap = (args: Json): Json => (wrapped ? unwrapValue(args) : args);
    const loosely = (whyNotStrict: string): OfferedTool => ({
      name,
      wire: { ...wire, inputSchema: loose, strict: false },
      decode: unwrap,
      whyNotStrict,
    });
    if (typeof strict === 'string') return loosely(strict);
    const excess =
      overLimit([strict.size], dialect.maxPerTool) ?? overLimit([...spent, strict.size], dialect.maxPerRequest);
    if (excess) return loosely(excess);
    spent.push(strict.size);
    return {
      name,
      wire: { ...wire, inputSchema: strict.schema, strict: true },
      decode: (args) => decode(unwrap(args), root, dialect),
    };
  });
}

function overLimit(sizes: Size[], max: Partial<Size> = {}): string | undefined {
  for (const [measure, limit] of Object.entries(max) as [keyof Size, number][]) {
    const total = sizes.reduce((sum, size) => sum + size[measure], 0);
    if (total > limit) return `it needs ${total} ${COUNTED[measure]}, and the provider allows ${limit}`;
  }
  return undefined;
}

function cachedForms(schema: JsonObject, dialect: Dialect): Forms {
  const byDialect = cache.get(schema) ?? new Map<Dialect, Forms>();
  const forms = byDialect.get(dialect) ?? formsOf(schema, dialect);
  cache.set(schema, byDialect.set(dialect, forms));
  return forms;
}

function formsOf(schema: JsonObject, dialect: Dialect): Forms {
  const wrapped = schema.type !== 'object' || ['anyOf', 'oneOf', 'allOf', 'enum', 'not'].some((key) => key in schema);
  const loose = wrapped ? wrapValue(schema) : { properties: {}, ...schema };
  try {
    return { wrapped, loose, strict: toStrict(schema, dialect, wrapped) };
  } catch (error) {
    if (error instanceof Inexpressible) return { wrapped, loose, strict: error.message };
    throw error;
  }
}

function wrapValue({ $schema, ...schema }: JsonObject): JsonObject {
  const moved = mapSchema(schema, (node) =>
    typeof node.$ref === 'string' ? { ...node, $ref: node.$ref.replace(/^#/, `#/properties/${MARKER.value}`) } : node,
  );
  return { type: 'object', properties: { [MARKER.value]: moved }, required: [MARKER.value] };
}

function unwrapValue(args: Json): Json {
  const value = isObject(args) && Object.keys(args).length === 1 ? args[MARKER.value] : undefined;
  return value === undefined ? args : value;
}

/** What keeps a model's provider from enforcing a tool's schema. Such a tool still works, and is still validated. */
export function schemaProblems(model: LanguageModel, tool: ToolSpec): string[] {
  const why = offer([tool], dialectOf(model))[0]?.whyNotStrict;
  return why ? [`The schema goes to ${dialectNameOf(model)} without strict mode, because ${why}.`] : [];
}
