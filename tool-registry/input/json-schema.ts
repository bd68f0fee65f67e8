import { Ajv, type ErrorObject, type Options, type ValidateFunction } from 'ajv';
import { Ajv2020 } from 'ajv/dist/2020.js';
import formats from 'ajv-formats';
import { CountersignError } from '../../protocol/errors.js';
import { isObject, type Json, type JsonObject, whyNotJson } from '../../protocol/json.js';
import { limits } from '../../protocol/limits.js';
import { mapSchema, nodesOf, objectOf, without } from '../../protocol/schema.js';
import { compilePattern } from './shape.js';
import { describeIssues, type Gap, type Issue, type Validator, type Verdict } from './validator.js';

const OPTIONS: Options = {
  code: { regExp: Object.assign(compilePattern, { code: '' }) },
  strict: false,
  logger: false,
  allErrors: true,
  ownProperties: true,
  // In binary, 19.99 is not quite a multiple of 0.01.
  multipleOfPrecision: 6,
};
const draft07 = formats.default(new Ajv(OPTIONS));
const draft2020 = formats.default(new Ajv2020(OPTIONS));

// An ID would clash between tools, and `$async` would make every verdict a truthy promise.
const IGNORED = new Set(['$schema', '$id', 'id', '$async']);

/** Each level of a value takes a few levels of schema. */
const SCHEMA_NESTING = 4 * limits.nesting;

// A symbol is no part of the JSON, so the schema keeps its fingerprint.
const UNFILLED = Symbol('unfilled');

/** The schema of another program, which applies its own defaults. The model is still told of them. */
export function withoutFilling<Schema>(schema: Schema): Schema {
  return isObject(schema) ? { ...schema, [UNFILLED]: true } : schema;
}

export function jsonSchemaValidator(source: unknown): Validator {
  if (!isObject(source)) throw invalid('it is neither a zod schema nor a JSON Schema object');
  const problem = whyNotJson(source, SCHEMA_NESTING);
  if (problem) throw invalid(problem);
  const schema = mapSchema(source, modernise);
  const nodes = nodesOf(schema);
  const isOld = /draft-0\d/.test(String(source.$schema)) || nodes.some((node) => Array.isArray(node.items));
  const ajv = isOld ? draft07 : draft2020;
  if (!ajv.validateSchema(schema)) throw invalid(describeIssues(issuesOf(ajv.errors).slice(0, 1)));
  nodes.forEach(checkCompiles);

  // Compiling takes far longer than checking, and most tools of a large catalog are never called.
  let check: ValidateFunction | undefined;
  return {
    schema,
    computesDefaults: false,
    validate(value: Json | undefined, gaps: Gap[]): Verdict {
      check ??= ajv.compile(schema);
      if (!check(value)) return { issues: issuesOf(check.errors) };
      // The other program's default would name a tenant of its own choice.
      const wanted = UNFILLED in source ? gaps.filter(({ holdsIdentity }) => holdsIdentity) : gaps;
      closeGaps(wanted, () => check?.(value) === true);
      return { output: value };
    },
  };
}

/** Draft 4 and OpenAPI 3.0 mark a bound as exclusive with a flag, and `nullable` means nothing without a `type`. */
function modernise(source: JsonObject): JsonObject {
  const node = without(source, (keyword) => IGNORED.has(keyword) || (keyword === 'nullable' && !source.type));
  for (const [flag, bound] of Object.entries({ exclusiveMinimum: 'minimum', exclusiveMaximum: 'maximum' })) {
    if (node[flag] === true && node[bound] !== undefined) node[flag] = node[bound];
    else if (node[flag] === false) delete node[flag];
  }
  return node;
}

/** Keeps the defaults under which the value stays valid. Halving finds the few bad ones among many in few checks. */
function closeGaps(gaps: Gap[], isValid: () => boolean): void {
  for (const { object, key, value } of gaps) object[key] = value;
  if (gaps.length === 0 || isValid()) return;
  for (const { object, key } of gaps) delete object[key];
  if (gaps.length === 1) return;
  closeGaps(gaps.slice(0, gaps.length / 2), isValid);
  closeGaps(gaps.slice(gaps.length / 2), isValid);
}

function invalid(problem: string): CountersignError {
  return new CountersignError('invalid_config', `The schema is not valid: ${problem}.`);
}

/**
 * Catches what the meta-schema lets through and the compiler refuses, since the compiler runs only at the first call.
 */
function checkCompiles(node: JsonObject): void {
  if (Array.isArray(node.enum) && node.enum.length === 0) throw invalid('an enum has no values');
  for (const pattern of [node.pattern, ...Object.keys(objectOf(node.patternProperties))]) {
    if (typeof pattern === 'string') compilePattern(pattern);
  }
}

function issuesOf(errors: ErrorObject[] | null | undefined): Issue[] {
  const all = errors ?? [];
  const specific = all.filter(({ keyword }) => !['anyOf', 'oneOf', 'if'].includes(keyword));
  return (specific.length > 0 ? specific : all).map(({ instancePath, keyword, params, message = 'is invalid' }) => {
    const steps = instancePath.split('/').slice(1);
    const path = steps.map((step) => (/^\d+$/.test(step) ? Number(step) : step));
    if (keyword === 'required') return { path: [...path, params.missingProperty], message: 'is required' };
    const extra = params.additionalProperty ?? params.unevaluatedProperty;
    if (extra !== undefined) return { path: [...path, extra], message: 'is not a known field' };
    if (keyword === 'enum') return { path, message: `must be one of ${JSON.stringify(params.allowedValues)}` };
    if (keyword === 'const') return { path, message: `must be ${JSON.stringify(params.allowedValue)}` };
    return { path, message };
  });
}
