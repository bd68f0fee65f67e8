import { CountersignError } from '../../protocol/errors.js';
import type { Identity } from '../../protocol/identity.js';
import { isObject, type Json, type JsonObject } from '../../protocol/json.js';
import { allowsType, fieldsOf, mapSchema, nodesOf, objectOf, requiredBy, without } from '../../protocol/schema.js';
import { excerpt } from '../../protocol/text.js';
import type { IdentitySource } from '../tool.js';
import type { JsonSchema } from './validator.js';

/** The source of each identity field, by its plain name. */
export type Sources = ReadonlyMap<string, IdentitySource>;

const TENANT = 'tenantid';
const AMBIGUOUS = new Set(['userid', 'organizationid', 'organisationid', 'callerid', 'callerrole', 'rolescopes']);
const SOURCES: readonly IdentitySource[] = ['subject', 'tenant', 'scopes', 'argument'];
const CHOICES = "'subject', 'tenant', 'scopes' or 'argument'";

/** Gives one name for `tenant_id`, `tenantId`, `Tenant-ID` and their full-width or padded forms. */
export function plainName(key: string): string {
  return key
    .normalize('NFKC')
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]/gu, '');
}

export function isIdentityLike(key: string): boolean {
  const name = plainName(key);
  return name === TENANT || AMBIGUOUS.has(name);
}

/** The part of the verified identity that fills this key, unless the model may. */
export function fillerOf(key: string, sources: Sources): keyof Identity | undefined {
  const source = sources.size === 0 ? undefined : sources.get(plainName(key));
  return source === 'argument' ? undefined : source;
}

/** The name of every field, at any depth. */
export function fieldNames(schema: JsonSchema): string[] {
  return [...new Set(nodesOf(schema as JsonObject).flatMap(fieldsOf))];
}

function mistake(field: string, problem: string): CountersignError {
  return new CountersignError('invalid_config', `The field "${excerpt(field)}" ${problem}`);
}

export function resolveSources(schema: JsonObject, mapping: Record<string, IdentitySource>): Sources {
  const fields = fieldNames(schema);
  const sources = new Map<string, IdentitySource>([[TENANT, 'tenant']]);
  for (const [field, source] of Object.entries(mapping)) {
    const name = plainName(field);
    if (!SOURCES.includes(source)) throw mistake(field, `has no valid source in identity. Use ${CHOICES}.`);
    if (!fields.some((declared) => plainName(declared) === name)) {
      throw mistake(field, 'is in identity but not in the input schema. Correct the name or remove it.');
    }
    if (name === TENANT && source !== 'tenant') {
      throw mistake(field, 'always holds the verified tenant. Remove it from identity, or rename the field.');
    }
    if ((sources.get(name) ?? source) !== source) throw mistake(field, 'is in identity in two spellings. Keep one.');
    sources.set(name, source);
  }
  const unmapped = fields.filter((field) => isIdentityLike(field) && !sources.has(plainName(field)));
  if (unmapped.length > 0) {
    const entries = excerpt(unmapped.map((field) => `${field}: …`).join(', '));
    const advice = `Say which with identity: { ${entries} }, using ${CHOICES}.`;
    throw mistake(unmapped[0] ?? '', `could mean the caller or somebody else. ${advice}`);
  }
  checkTypes(schema, sources);
  return sources;
}

function checkTypes(schema: JsonObject, sources: Sources): void {
  for (const [field, node] of nodesOf(schema).flatMap((parent) => Object.entries(objectOf(parent.properties)))) {
    const filler = fillerOf(field, sources);
    const types = filler === 'scopes' ? ['array'] : ['string', 'integer'];
    if (filler && !types.some((type) => allowsType(node, type, schema))) {
      throw mistake(field, `cannot hold the caller's ${filler}. Give it the type ${types[0]}.`);
    }
  }
}

/** The schema as the model sees it. */
export function hideIdentity(schema: JsonObject, sources: Sources): JsonObject {
  const isFilled = (key: string): boolean => fillerOf(key, sources) !== undefined;
  const scrub = (data: Json): Json => {
    if (Array.isArray(data)) return data.map(scrub);
    if (!isObject(data)) return data;
    return Object.fromEntries(Object.entries(without(data, isFilled)).map(([key, value]) => [key, scrub(value)]));
  };
  return mapSchema(schema, (node) => ({
    ...node,
    ...(node.properties !== undefined && { properties: without(objectOf(node.properties), isFilled) }),
    ...(node.required !== undefined && { required: requiredBy(node).filter((key) => !isFilled(key)) }),
    ...(node.default !== undefined && { default: scrub(node.default) }),
    ...(node.examples !== undefined && { examples: scrub(node.examples) }),
  }));
}

/** A transform can build an object from the model's text, so the output is checked too. Returns the key at fault. */
export function findForgedKey(value: Json, sources: Sources, identity: Identity): string | undefined {
  if (typeof value !== 'object' || value === null) return undefined;
  for (const [key, child] of Object.entries(value)) {
    const filler = fillerOf(key, sources);
    if (filler && isIdentityLike(key) && !isSame(child, identity[filler])) return key;
    const forged = findForgedKey(child, sources, identity);
    if (forged) return forged;
  }
  return undefined;
}

function isSame(value: Json, verified: string | string[]): boolean {
  return JSON.stringify(typeof value === 'number' ? String(value) : value) === JSON.stringify(verified);
}
