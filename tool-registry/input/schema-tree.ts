import { CountersignError } from '../../protocol/errors.js';
import { isObject, type Json, type JsonObject } from '../../protocol/json.js';
import { excerpt } from '../../protocol/text.js';

// Only these keywords hold schemas. Any other holds data, where a key such as `description` is no keyword.
const HOLDS_SCHEMAS = new Set([
  ...['allOf', 'anyOf', 'oneOf', 'not', 'if', 'then', 'else'],
  ...['items', 'prefixItems', 'additionalItems', 'unevaluatedItems', 'contains'],
  ...['additionalProperties', 'unevaluatedProperties', 'propertyNames', 'contentSchema'],
]);
const HOLDS_NAMED_SCHEMAS = new Set([
  ...['properties', 'patternProperties', 'dependentSchemas', 'dependencies'],
  ...['$defs', 'definitions'],
]);

export const objectOf = (value: Json | undefined): JsonObject => (isObject(value) ? value : {});
export const listOf = (value: Json | undefined): Json[] => (Array.isArray(value) ? value : []);

export function own(object: Json | undefined, key: string): Json | undefined {
  return typeof object === 'object' && object !== null && Object.hasOwn(object, key)
    ? (object as JsonObject)[key]
    : undefined;
}

export function without(object: JsonObject, unwanted: (key: string) => boolean): JsonObject {
  return Object.fromEntries(Object.entries(object).filter(([key]) => !unwanted(key)));
}

function mapValues(object: JsonObject, change: (value: Json, key: string) => Json): JsonObject {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));
}

/** A copy in which `change` has been applied to the schema and to each of its subschemas. */
export function mapSchema(schema: JsonObject, change: (node: JsonObject) => JsonObject): JsonObject {
  const visit = (value: Json): Json =>
    Array.isArray(value) ? value.map(visit) : isObject(value) ? mapSchema(value, change) : value;
  return mapValues(change(schema), (value, keyword) => {
    if (HOLDS_NAMED_SCHEMAS.has(keyword) && isObject(value)) return mapValues(value, visit);
    return HOLDS_SCHEMAS.has(keyword) ? visit(value) : value;
  });
}

/** The schema and each of its subschemas. */
export function nodesOf(schema: Json, nodes: JsonObject[] = []): JsonObject[] {
  if (Array.isArray(schema)) for (const item of schema) nodesOf(item, nodes);
  if (!isObject(schema)) return nodes;
  nodes.push(schema);
  for (const [keyword, value] of Object.entries(schema)) {
    if (HOLDS_SCHEMAS.has(keyword)) nodesOf(value, nodes);
    if (HOLDS_NAMED_SCHEMAS.has(keyword)) nodesOf(Object.values(objectOf(value)), nodes);
  }
  return nodes;
}

export function requiredBy(node: JsonObject): string[] {
  return listOf(node.required).map(String);
}

/** A name that is only required counts too, since the validator will ask for it. */
export function fieldsOf(node: JsonObject): string[] {
  return [...Object.keys(objectOf(node.properties)), ...requiredBy(node)];
}

function resolve(root: JsonObject, ref: Json): Json | undefined {
  if (typeof ref !== 'string' || !/^#(\/|$)/.test(ref)) return undefined;
  const steps = decodeURIComponent(ref).split('/').slice(1);
  return steps.reduce<Json | undefined>((at, step) => own(at, step.replaceAll('~1', '/').replaceAll('~0', '~')), root);
}

/** The schemas that a value must match as well as `node`. */
export function conjunctsOf(node: JsonObject, root: JsonObject): Json[] {
  return node.$ref === undefined ? listOf(node.allOf) : [resolve(root, node.$ref) ?? false, ...listOf(node.allOf)];
}

export function unionsOf(node: JsonObject): Json[][] {
  return [node.anyOf, node.oneOf].filter((branches) => Array.isArray(branches));
}

/** A reference that we could not follow might hide an identity field, so it is refused. */
export function checkReferences(root: JsonObject): void {
  const nodes = new Set<Json | undefined>(nodesOf(root));
  const finished = new Set<Json>();
  const follow = (node: Json | undefined, trail: Json[]): void => {
    if (!isObject(node) || finished.has(node)) return;
    if (trail.includes(node)) throw new CountersignError('invalid_config', 'A $ref leads back to itself. Remove it.');
    const ref = node.$dynamicRef ?? node.$recursiveRef ?? node.$ref;
    if (ref !== undefined && (ref !== node.$ref || !nodes.has(resolve(root, ref)))) {
      const name = excerpt(JSON.stringify(ref));
      throw new CountersignError('invalid_config', `Cannot follow the reference ${name}. Use a $ref into "#/$defs".`);
    }
    for (const next of [...conjunctsOf(node, root), ...unionsOf(node).flat()]) follow(next, [...trail, node]);
    finished.add(node);
  };
  for (const node of nodes) follow(node, []);
}

/** Many published patterns, such as `[\w-.]`, are valid only outside Unicode mode. */
export function compilePattern(pattern: string): RegExp {
  try {
    return new RegExp(pattern, 'u');
  } catch {
    return new RegExp(pattern);
  }
}
