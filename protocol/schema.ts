// The one way through a JSON Schema, for validation, retrieval and the providers' strict forms.
import { isObject, type Json, type JsonObject } from './json.js';

// Only the keywords below hold schemas. Any other keyword holds data, where a key such as `description` is no keyword.
const HOLDS_SCHEMAS = new Set([
  'allOf',
  'anyOf',
  'oneOf',
  'not',
  'if',
  'then',
  'else',
  'items',
  'prefixItems',
  'additionalItems',
  'unevaluatedItems',
  'contains',
  'additionalProperties',
  'unevaluatedProperties',
  'propertyNames',
  'contentSchema',
]);
const HOLDS_NAMED_SCHEMAS = new Set([
  'properties',
  'patternProperties',
  'dependentSchemas',
  'dependencies',
  '$defs',
  'definitions',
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

export function resolve(root: JsonObject, ref: Json): Json | undefined {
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

/** All that `node` asks beside its own keywords: a value must match one schema from each list. */
export function choicesOf(node: JsonObject, root: JsonObject): Json[][] {
  return [...conjunctsOf(node, root).map((conjunct) => [conjunct]), ...unionsOf(node)];
}

export function typeOf(value: Json): string {
  if (value === null) return 'null';
  if (Array.isArray(value)) return 'array';
  return Number.isInteger(value) ? 'integer' : typeof value;
}

export function literalsOf(node: JsonObject): Json[] | undefined {
  return node.const !== undefined ? [node.const] : Array.isArray(node.enum) ? node.enum : undefined;
}

/** Whether `holds` is true of a schema, given what its references, intersections and unions mean. */
export function satisfies(node: Json, root: JsonObject, holds: (node: JsonObject) => boolean): boolean {
  if (!isObject(node)) return node !== false;
  const recur = (part: Json): boolean => satisfies(part, root, holds);
  return holds(node) && choicesOf(node, root).every((choice) => choice.some(recur));
}

export function allowsType(schema: Json, type: string, root: JsonObject): boolean {
  return satisfies(schema, root, (node) => {
    const types = node.type === undefined ? literalsOf(node)?.map(typeOf) : [node.type].flat();
    return !types || types.includes(type) || (type === 'integer' && types.includes('number'));
  });
}
