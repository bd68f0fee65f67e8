import type { z } from 'zod';
import { CountersignError, messageOf } from '../../protocol/errors.js';
import { hashOf } from '../../protocol/hash.js';
import type { Identity } from '../../protocol/identity.js';
import { byteLength, isObject, type Json, type JsonObject, whyNotJson } from '../../protocol/json.js';
import { limits } from '../../protocol/limits.js';
import { allowsType, choicesOf, mapSchema, nodesOf, resolve, without } from '../../protocol/schema.js';
import { excerpt } from '../../protocol/text.js';
import type { IdentitySource } from '../tool.js';
import { findForgedKey, hideIdentity, resolveSources, type Sources } from './identity-fields.js';
import { jsonSchemaValidator } from './json-schema.js';
import { type Pass, prepare } from './prepare.js';
import { describeIssues, type Gap, type InputSchema, type JsonSchema, type Validator } from './validator.js';
import { zodValidator } from './zod.js';

/** `args` is what is stored, hashed, signed and run. `dropped` has the paths of identity keys that the model sent. */
type Parsed = { ok: true; args: JsonObject; dropped: string[] } | { ok: false; problem: string; dropped: string[] };

export interface CompiledInput {
  /** For the model: the input side, with identity fields hidden. */
  jsonSchema: JsonSchema;
  /** Changes with the schema and the identity mapping, but not with their wording. */
  fingerprint: string;
  /** Never throws, and never changes `raw`. */
  parse(raw: Json, identity: Identity): Promise<Parsed>;
}

type ParsedValue = { ok: true; value: Json } | { ok: false; problem: string };

export interface CompiledValue {
  jsonSchema: JsonSchema;
  /** `coerce` is for values that a model wrote. An absent value that the schema allows comes back as null. */
  parse(raw: Json | undefined, options?: { coerce?: boolean }): Promise<ParsedValue>;
}

const WORDING = new Set(['description', 'title', 'examples', '$comment']);

/** For a tool's arguments. Throws `invalid_config` with the field's name, to which the caller adds the tool's. */
export function compileInput(schema: InputSchema, mapping: Record<string, IdentitySource> = {}): CompiledInput {
  const validator = validatorFor(schema);
  const root = validator.schema;
  if (!allowsType(root, 'object', root)) {
    throw new CountersignError('invalid_config', 'The input schema must describe an object. Wrap it in one.');
  }
  const sources = resolveSources(root, mapping);
  const jsonSchema = hideIdentity(root, sources);
  checkReferences(jsonSchema);
  return {
    jsonSchema,
    fingerprint: fingerprintOf(validator, sources),
    async parse(raw: Json, identity: Identity): Promise<Parsed> {
      const dropped: string[] = [];
      const parsed = await parseWith(validator, raw, { root, coerce: true, caller: { identity, sources }, dropped });
      if (!parsed.ok) return { ...parsed, dropped };
      const problem = whyNotArguments(parsed.value, sources, identity);
      return problem ? { ok: false, problem, dropped } : { ok: true, args: parsed.value as JsonObject, dropped };
    },
  };
}

/** For an agent's `input` and `output`: any root type, and no identity. The caller limits the size. */
export function compileValue(schema: InputSchema): CompiledValue {
  const validator = validatorFor(schema);
  return {
    jsonSchema: validator.schema,
    parse: (raw, { coerce = false } = {}) => parseWith(validator, raw, { root: validator.schema, coerce, dropped: [] }),
  };
}

function validatorFor(schema: InputSchema): Validator {
  try {
    const isZod = typeof (schema as Partial<z.ZodType> | undefined)?.safeParseAsync === 'function';
    const validator = isZod ? zodValidator(schema as z.ZodType) : jsonSchemaValidator(schema);
    checkReferences(validator.schema);
    return validator;
  } catch (error) {
    if (error instanceof CountersignError) throw error;
    throw new CountersignError('invalid_config', `The schema is not valid: ${excerpt(messageOf(error))}`);
  }
}

/** A reference that we could not follow might hide an identity field, so it is refused. */
function checkReferences(root: JsonObject): void {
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
    for (const next of choicesOf(node, root).flat()) follow(next, [...trail, node]);
    finished.add(node);
  };
  for (const node of nodes) follow(node, []);
}

function fingerprintOf({ schema, computesDefaults }: Validator, sources: Sources): string {
  // Signed arguments already hold the default that they took.
  const isLeftOut = (keyword: string): boolean => WORDING.has(keyword) || (computesDefaults && keyword === 'default');
  return hashOf([mapSchema(schema, (node) => without(node, isLeftOut)), Object.fromEntries(sources)]);
}

async function parseWith(validator: Validator, raw: Json | undefined, pass: Pass): Promise<ParsedValue> {
  try {
    const gaps: Gap[] = [];
    const prepared = raw === undefined ? undefined : prepare(asJson(raw), pass.root, { ...pass, gaps });
    const verdict = await validator.validate(prepared, gaps);
    if ('issues' in verdict) return { ok: false, problem: describeIssues(verdict.issues) };
    // The round trip leaves exactly what storage will give back.
    return { ok: true, value: JSON.parse(JSON.stringify(asJson(verdict.output ?? null))) };
  } catch (error) {
    return { ok: false, problem: excerpt(messageOf(error)) };
  }
}

function asJson(value: unknown): Json {
  const problem = whyNotJson(value, limits.nesting);
  if (problem) throw new Error(problem);
  return value as Json;
}

function whyNotArguments(value: Json, sources: Sources, identity: Identity): string | undefined {
  if (!isObject(value)) return 'the arguments must be an object';
  const bytes = byteLength(JSON.stringify(value));
  if (bytes > limits.argumentBytes)
    return `the arguments take ${bytes} bytes, and the limit is ${limits.argumentBytes}`;
  const forged = findForgedKey(value, sources, identity);
  return forged && `${excerpt(forged)}: may only hold the caller's verified identity`;
}
