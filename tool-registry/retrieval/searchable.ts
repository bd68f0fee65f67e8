import type { JsonObject } from '../../protocol/json.js';
import { nodesOf, objectOf } from '../../protocol/schema.js';
import type { JsonSchema } from '../input/validator.js';
import type { EffectKind } from '../tool.js';

export interface Searchable {
  name: string;
  description: string;
  effect: EffectKind;
  /** The JSON Schema that the model sees. */
  schema: JsonSchema;
  examples: string[];
}

export type Field = 'name' | 'description' | 'values' | 'argumentNames' | 'argumentDescriptions';

const joinStrings = (values: unknown[]): string => values.filter((value) => typeof value === 'string').join(' ');

/** What a tool says of itself. Its `examples` are requests, and count as its past use does. */
export function textsOf(tool: Searchable): Record<Field, string> {
  const nodes = nodesOf(tool.schema as JsonObject);
  return {
    name: tool.name,
    description: tool.description,
    values: joinStrings(nodes.flatMap((node) => node.enum ?? node.const)),
    argumentNames: joinStrings(nodes.flatMap((node) => Object.keys(objectOf(node.properties)))),
    argumentDescriptions: joinStrings(nodes.map((node) => node.description)),
  };
}
