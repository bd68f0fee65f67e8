import type { Json, JsonObject } from '../protocol/json.js';
import { listOf, objectOf } from '../protocol/schema.js';
import type { Dialect, Size } from './dialects.js';
import { allowsNull, extrasOf, Inexpressible, itemsOf, type Variant, variantsOf } from './variants.js';

/** Properties that carry what a strict form has no other way to say. `decode` takes them out again. */
export const MARKER = { value: '_value', entries: '_entries', json: '_json', omit: '_omit' } as const;

const CONSTRAINTS: Record<string, string[]> = {
  string: ['format', 'pattern', 'minLength', 'maxLength', 'contentEncoding'],
  number: ['minimum', 'maximum', 'exclusiveMinimum', 'exclusiveMaximum', 'multipleOf'],
  array: ['minItems', 'maxItems', 'uniqueItems', 'prefixItems', 'contains', 'minContains', 'maxContains'],
  object: ['minProperties', 'maxProperties', 'propertyNames', 'patternProperties', 'dependentRequired', 'dependencies'],
};
const CONSTRAINTS_ON_ANY_TYPE = ['enum', 'not', 'if', 'then', 'else', 'dependentSchemas', 'also'];
const MAX_NODES = 20_000;
const MAX_LEVELS = 64;

interface Translation {
  root: JsonObject;
  dialect: Dialect;
  size: Size;
  nodes: number;
  /** The schemas being translated. Meeting one again is recursion. */
  open: Set<Json>;
  recursive: Map<Json, string>;
  definitions: JsonObject;
}

/** A schema in a dialect's strict form, which allows at least the values that the original declares. */
export function toStrict(root: JsonObject, dialect: Dialect, wrap: boolean): { schema: JsonObject; size: Size } {
  const size = { tools: 1, properties: 0, optional: 0, unions: 0, levels: 0, enumValues: 0, chars: 0 };
  const job: Translation = { root, dialect, size, nodes: 0, open: new Set(), recursive: new Map(), definitions: {} };
  const schema = translate(root, job, wrap ? 1 : 0);
  const top = wrap ? closedObject({ [MARKER.value]: schema }, job) : schema;
  return { schema: job.recursive.size > 0 ? { ...top, $defs: job.definitions } : top, size };
}

function translate(schema: Json, job: Translation, level: number, extra: JsonObject[] = []): JsonObject {
  if (++job.nodes > MAX_NODES || level > MAX_LEVELS) throw new Inexpressible('it is too large');
  const { description, default: fallback, ...rest } = objectOf(schema);
  const body = job.open.has(schema) ? [referTo(schema, job)] : branchesOf(schema, rest, job, level);
  const said = [description, fallback === undefined ? undefined : `Default: ${JSON.stringify(fallback)}.`];
  return describe(union([...body, ...extra], job), said);
}

function branchesOf(schema: Json, bare: JsonObject, job: Translation, level: number): JsonObject[] {
  // `true` is the one schema that two places can share without recursion between them.
  if (schema !== true) job.open.add(schema);
  const branches = variantsOf(bare, job.root).flatMap((variant) => translateVariant(variant, job, level));
  job.open.delete(schema);
  if (branches.length === 0) throw new Inexpressible('a field allows no value');
  const name = job.recursive.get(schema);
  if (name) job.definitions[name] = union(branches, job);
  return branches;
}

function referTo(schema: Json, job: Translation): JsonObject {
  if (job.dialect.refusesRecursion) throw new Inexpressible('it is recursive');
  if (!job.recursive.has(schema)) job.recursive.set(schema, `shape${job.recursive.size + 1}`);
  return { $ref: `#/$defs/${job.recursive.get(schema)}` };
}

function union(branches: JsonObject[], job: Translation): JsonObject {
  if (branches.length === 1) return objectOf(branches[0]);
  job.size.unions++;
  return { anyOf: branches };
}

function describe(schema: JsonObject, sentences: (Json | undefined)[]): JsonObject {
  const description = [...sentences, schema.description].filter(Boolean).join(' ');
  // OpenAI refuses any keyword beside a reference.
  return description && !schema.$ref ? { ...schema, description } : schema;
}

function translateVariant(variant: Variant, job: Translation, level: number): JsonObject[] {
  const constraints = constraintsOf(variant);
  const enforced = job.dialect.enforced({ ...constraints, type: variant.type });
  const values = listOf(constraints.enum);
  if (values.length > 0 && values.every((value) => typeof value !== 'object')) {
    enforced.enum = values;
    job.size.enumValues += values.length;
    job.size.chars += values.join('').length;
  }
  const dropped = Object.entries(constraints).filter(([keyword]) => !(keyword in enforced));
  const told = dropped.length > 0 && `Must satisfy ${JSON.stringify(Object.fromEntries(dropped))}.`;
  return structureOf(variant, job, level).map((shape) =>
    describe({ ...shape, ...enforced }, [variant.description, told]),
  );
}

function constraintsOf(variant: Variant): JsonObject {
  if (variant.type === 'null') return {};
  const keywords = [...(CONSTRAINTS[variant.type.replace('integer', 'number')] ?? []), ...CONSTRAINTS_ON_ANY_TYPE];
  const matters = ([keyword, value]: [string, Json]): boolean => {
    // Zod adds these three to every integer, string format and record. All three would only fill the prompt.
    if (typeof value === 'number' && Math.abs(value) === Number.MAX_SAFE_INTEGER) return false;
    if (keyword === 'pattern' && variant.format && String(value).length > 80) return false;
    if (keyword === 'propertyNames' && JSON.stringify(value) === '{"type":"string"}') return false;
    return keywords.includes(keyword);
  };
  return Object.fromEntries(Object.entries(variant).filter(matters));
}

function structureOf(variant: Variant, job: Translation, level: number): JsonObject[] {
  if (variant.type === 'object') return [translateObject(variant, job, level + 1)];
  if (variant.type === 'array') return [{ type: 'array', items: translate(itemsOf(variant), job, level + 1) }];
  if (variant.type !== 'any') return [{ type: variant.type }];
  const scalars = ['string', 'number', 'boolean', 'null'].map((type) => ({ type }));
  if (!job.dialect.closed) return [...scalars, { type: 'array' }, { type: 'object', additionalProperties: true }];
  job.size.levels = Math.max(job.size.levels, level + 1);
  const text = { type: 'string', description: 'An object or array, as JSON text.' };
  return [...scalars, closedObject({ [MARKER.json]: text }, job)];
}

function translateObject(object: Variant, job: Translation, level: number): JsonObject {
  job.size.levels = Math.max(job.size.levels, level);
  const extras = extrasOf(object);
  const required = listOf(object.required).map(String);
  const declared = new Map(Object.entries(objectOf(object.properties)).filter(([, schema]) => schema !== false));
  for (const name of required) if (!declared.has(name)) declared.set(name, extras ?? true);

  const properties: JsonObject = {};
  for (const [name, schema] of declared) {
    if ([...Object.values(MARKER), '__proto__'].includes(name)) throw new Inexpressible(`it has a field named ${name}`);
    const standsIn = job.dialect.requiresAll && !required.includes(name);
    properties[name] = translate(schema, job, level, standsIn ? [absenceOf(schema, job, level)] : []);
  }
  if (extras !== undefined && job.dialect.closed) {
    properties[MARKER.entries] = entriesOf(extras, job, level);
    required.push(MARKER.entries);
  }
  const closed = closedObject(properties, job, job.dialect.requiresAll ? undefined : required);
  if (extras === undefined || job.dialect.closed) return closed;
  return { ...closed, additionalProperties: translate(extras, job, level) };
}

/** Null stands for a field left out, unless null is one of the field's own values. */
function absenceOf(schema: Json, job: Translation, level: number): JsonObject {
  if (!allowsNull(variantsOf(schema, job.root))) return { type: 'null' };
  job.size.levels = Math.max(job.size.levels, level + 1);
  job.size.enumValues++;
  const omit = closedObject({ [MARKER.omit]: { type: 'boolean', enum: [true] } }, job);
  return describe(omit, ['Leaves the field out, which differs from null.']);
}

function entriesOf(values: Json, job: Translation, level: number): JsonObject {
  job.size.levels = Math.max(job.size.levels, level + 2);
  const entry = closedObject({ key: { type: 'string' }, value: translate(values, job, level + 2) }, job);
  return { type: 'array', description: 'The properties whose names you choose.', items: entry };
}

function closedObject(properties: JsonObject, job: Translation, required = Object.keys(properties)): JsonObject {
  const names = Object.keys(properties);
  job.size.properties += names.length;
  job.size.optional += names.length - required.length;
  job.size.chars += names.join('').length;
  return { type: 'object', properties, required, additionalProperties: false };
}
