import { isObject, type Json, type JsonObject } from '../protocol/json.js';
import { choicesOf, listOf, literalsOf, objectOf, typeOf } from '../protocol/schema.js';

/** A schema of one type, with no reference, union or intersection at its top. */
export type Variant = JsonObject & { type: string };

/** Says why a schema has no strict form. */
export class Inexpressible extends Error {}

const MAX_VARIANTS = 256;

export function hasType(value: Json, type: string): boolean {
  return type === 'any' || type === typeOf(value) || (type === 'number' && typeof value === 'number');
}

/** The alternatives that a schema allows. Properties and items stay as they are, so recursive schemas are safe. */
export function variantsOf(schema: Json, root: JsonObject): Variant[] {
  return flatten(schema, root, []).flatMap(splitByType);
}

function flatten(schema: Json, root: JsonObject, trail: Json[]): JsonObject[] {
  if (!isObject(schema)) return schema === false ? [] : [{}];
  if (trail.includes(schema)) throw new Inexpressible('a $ref is defined as itself');
  const { $ref, allOf, anyOf, oneOf, ...own } = schema;
  return choicesOf(schema, root)
    .map((choice) => choice.flatMap((part) => flatten(part, root, [...trail, schema])))
    .reduce(product, [own]);
}

function product(left: JsonObject[], right: JsonObject[]): JsonObject[] {
  if (left.length * right.length > MAX_VARIANTS) throw new Inexpressible(`a union has over ${MAX_VARIANTS} branches`);
  return left.flatMap((first) => right.map((second) => intersect(first, second)));
}

/** Where both set a keyword, the first holds and the other moves to `also`, which is only ever told in words. */
function intersect(first: JsonObject, second: JsonObject): JsonObject {
  const merged = { ...second, ...first };
  for (const [keyword, theirs] of Object.entries(second)) {
    const ours = first[keyword];
    if (ours === undefined || JSON.stringify(ours) === JSON.stringify(theirs)) continue;
    if (keyword === 'required') merged.required = [...new Set([...listOf(ours), ...listOf(theirs)])];
    else if (keyword === 'properties') merged.properties = intersectProperties(objectOf(ours), objectOf(theirs));
    else if (keyword !== 'description') merged.also = [...listOf(merged.also), { [keyword]: theirs }];
  }
  return merged;
}

function intersectProperties(first: JsonObject, second: JsonObject): JsonObject {
  const merged = new Map(Object.entries(first));
  for (const [name, schema] of Object.entries(second)) {
    const other = merged.get(name);
    merged.set(name, other === undefined ? schema : { allOf: [other, schema] });
  }
  return Object.fromEntries(merged);
}

function splitByType(node: JsonObject): Variant[] {
  const { const: _only, nullable, ...schema } = node;
  const values = literalsOf(node);
  const types = schema.type ? [schema.type].flat().map(String) : impliedTypes(schema, values);
  if (nullable === true && !types.includes('null')) types.push('null');
  return types.flatMap((type) => {
    if (!values) return [{ ...schema, type }];
    const allowed = values.filter((value) => hasType(value, type));
    return allowed.length > 0 ? [{ ...schema, type, enum: allowed }] : [];
  });
}

function impliedTypes(schema: JsonObject, values: Json[] | undefined): string[] {
  if (values) return [...new Set(values.map((value) => typeOf(value).replace('integer', 'number')))];
  if (schema.properties) return ['object'];
  return schema.items ? ['array'] : ['any'];
}

/** The schema of an object's undeclared properties, or undefined if the model has no reason to send any. */
export function extrasOf(object: Variant): Json | undefined {
  const { properties, additionalProperties = !properties && !object.patternProperties } = object;
  const schemas = Object.values(objectOf(object.patternProperties));
  if (additionalProperties !== false) schemas.push(additionalProperties);
  return unionOf(schemas);
}

/** The schema of any item of an array. A tuple's positions become a union. */
export function itemsOf(array: Variant): Json {
  const schemas = [...listOf(array.prefixItems), array.items ?? false].flat();
  return unionOf(schemas.filter((schema) => schema !== false)) ?? true;
}

function unionOf(schemas: Json[]): Json | undefined {
  return schemas.length > 1 ? { anyOf: schemas } : schemas[0];
}

export function allowsNull(variants: Variant[]): boolean {
  return variants.some((variant) => hasType(null, variant.type));
}
