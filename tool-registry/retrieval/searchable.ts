import { isObject } from '../../protocol/json.js';
import type { EffectKind, JsonSchema } from '../tool.js';

export interface Searchable {
  name: string;
  description: string;
  effect: EffectKind;
  /** The JSON Schema that the model sees. */
  schema: JsonSchema;
  examples: string[];
}

export interface SchemaNode {
  /** The property names that lead here. */
  path: string[];
  isProperty: boolean;
  schema: JsonSchema;
}

const NAMED_SUBSCHEMAS = ['properties', '$defs', 'definitions'];
const UNNAMED_SUBSCHEMAS = ['items', 'prefixItems', 'additionalProperties', 'anyOf', 'oneOf', 'allOf'];

/** A schema and all its subschemas. References are not followed: their targets come up under `$defs`. */
export function* nodesOf(schema: unknown, path: string[] = [], isProperty = false): Generator<SchemaNode> {
  if (!isObject(schema)) return;
  yield { path, isProperty, schema };
  for (const keyword of NAMED_SUBSCHEMAS) {
    const children = schema[keyword];
    if (!isObject(children)) continue;
    for (const [name, child] of Object.entries(children)) {
      yield* nodesOf(child, [...path, name], keyword === 'properties');
    }
  }
  for (const keyword of UNNAMED_SUBSCHEMAS) {
    for (const child of [schema[keyword]].flat()) yield* nodesOf(child, path);
  }
}

export type Field = 'name' | 'description' | 'examples' | 'values' | 'argumentNames' | 'argumentDescriptions';

const joinStrings = (values: unknown[]): string => values.filter((value) => typeof value === 'string').join(' ');

export function fieldsOf(tool: Searchable): Record<Field, string> {
  const nodes = [...nodesOf(tool.schema)];
  return {
    name: tool.name,
    description: tool.description,
    examples: joinStrings(tool.examples),
    values: joinStrings(nodes.flatMap(({ schema }) => schema.enum ?? schema.const)),
    argumentNames: joinStrings(nodes.map(({ path, isProperty }) => isProperty && path.at(-1))),
    argumentDescriptions: joinStrings(nodes.map(({ schema }) => schema.description)),
  };
}
