import { isSafeNumber, parse } from 'lossless-json';
import type { Identity } from '../../protocol/identity.js';
import { isObject, type Json, type JsonObject, whyNotJson } from '../../protocol/json.js';
import { limits } from '../../protocol/limits.js';
import {
  allowsType,
  conjunctsOf,
  fieldsOf,
  literalsOf,
  objectOf,
  requiredBy,
  satisfies,
  typeOf,
} from '../../protocol/schema.js';
import { fillerOf, isIdentityLike, type Sources } from './identity-fields.js';
import { memberOf, memberSchema, type Shape, shapeOf } from './shape.js';
import { type Gap, type Path, pathText } from './validator.js';

// No exponent: "12e3" is as likely a reference as a number.
const DECODABLE = /^(true|false|-?\d+(\.\d+)?)$|^\s*[[{]/;

function exactNumber(digits: string): number {
  const number = Number(digits);
  if (!isSafeNumber(digits) || Math.abs(number) > Number.MAX_SAFE_INTEGER) throw new RangeError('inexact');
  return number;
}

function decode(text: string): Json {
  try {
    const value = parse(text, null, exactNumber) as Json;
    return whyNotJson(value, limits.nesting) ? text : value;
  } catch {
    // The validator will say what it expected in place of this text.
    return text;
  }
}

/** Reads a string as JSON where the schema takes no string and does take what the string spells. */
export function coerce(value: Json, schema: Json, root: JsonObject): Json {
  if (typeof value !== 'string' || !DECODABLE.test(value) || allowsType(schema, 'string', root)) return value;
  const decoded = decode(value);
  return allowsType(schema, typeOf(decoded), root) ? decoded : value;
}

/** One pass over one value, which collects into `dropped` and `gaps`. */
export interface Pass {
  root: JsonObject;
  coerce: boolean;
  caller?: { identity: Identity; sources: Sources };
  dropped: string[];
  /** Absent while the pass is inside a default, which is taken as it is written. */
  gaps?: Gap[];
}

/** How many levels of a value are read to tell the branches of a union apart. */
const LOOKAHEAD = 3;

/** A copy of the value for the validator: coerced, with identity dropped and filled. */
export function prepare(raw: Json, schema: Json, pass: Pass, path: Path = []): Json {
  const value = pass.coerce ? coerce(raw, schema, pass.root) : raw;
  if (typeof value !== 'object' || value === null) return value;
  if (path.length >= limits.nesting) throw new Error(`${pathText(path)} is nested too deeply`);
  const shape = shapeOf(schema, pass.root, (branches) => chooseBranches(branches, value, pass));
  if (!Array.isArray(value)) return prepareObject(value, shape, pass, path);
  return value.map((item, index) => prepare(item, memberSchema(shape, index), pass, [...path, index]));
}

function prepareObject(value: JsonObject, shape: Shape, pass: Pass, path: Path): JsonObject {
  const declared = new Set([...shape.nodes].flatMap(fieldsOf));
  const object: JsonObject = {};
  for (const [key, child] of Object.entries(value)) {
    if (key === '__proto__') throw new Error(`${pathText([...path, key])} is not allowed as a key`);
    if (child === undefined) continue;
    const unasked = pass.caller && !declared.has(key) && isIdentityLike(key);
    if (unasked || isFilled(key, pass)) pass.dropped.push(pathText([...path, key]));
    else object[key] = prepare(child, memberSchema(shape, key), pass, [...path, key]);
  }
  for (const key of declared) {
    if (!Object.hasOwn(object, key)) supply(object, key, shape, pass, [...path, key]);
  }
  return object;
}

function supply(object: JsonObject, key: string, shape: Shape, pass: Pass, path: Path): void {
  const schema = memberSchema(shape, key);
  const filler = pass.caller && fillerOf(key, pass.caller.sources);
  if (pass.caller && filler) {
    object[key] = coerce(structuredClone(pass.caller.identity[filler]), schema, pass.root);
    return;
  }
  const fallback = pass.gaps && !shape.uncertain ? defaultOf(schema, pass.root) : undefined;
  if (fallback === undefined) return;
  const inner: Pass = { ...pass, coerce: false, dropped: [], gaps: undefined };
  const value = prepare(fallback, schema, inner, path);
  const holdsIdentity = typeof value === 'object' && JSON.stringify(value) !== JSON.stringify(fallback);
  pass.gaps?.push({ object, key, value, holdsIdentity });
}

function defaultOf(schema: Json, root: JsonObject): Json | undefined {
  if (!isObject(schema) || schema.default !== undefined) return objectOf(schema).default;
  return conjunctsOf(schema, root)
    .map((part) => defaultOf(part, root))
    .find((value) => value !== undefined);
}

function isFilled(key: string, { caller }: Pass): boolean {
  return caller !== undefined && fillerOf(key, caller.sources) !== undefined;
}

/** Branches that may take the value as it is come first, so that coercion never changes which one holds. */
function chooseBranches(branches: Json[], value: Json, pass: Pass): Json[] {
  for (const attempt of [{ ...pass, coerce: false }, pass]) {
    const fitting = branches.filter((branch) => mayFit(value, branch, attempt, LOOKAHEAD));
    if (fitting.length > 0) return fitting;
  }
  // The value is wrong, but filling in identity keeps the hidden fields out of the validator's complaint.
  return branches.filter((branch) => allowsType(branch, typeOf(value), pass.root));
}

/** False only when the validator is sure to refuse the value. */
function mayFit(raw: Json, schema: Json, pass: Pass, depth: number): boolean {
  const value = pass.coerce ? coerce(raw, schema, pass.root) : raw;
  if (!allowsType(schema, typeOf(value), pass.root)) return false;
  return satisfies(schema, pass.root, (node) => {
    if (typeof value !== 'object' || value === null) return literalsOf(node)?.includes(value) ?? true;
    if (depth === 0) return true;
    const fits = (child: Json, key: string | number): boolean =>
      mayFit(child, memberOf(node, key) ?? true, pass, depth - 1);
    if (Array.isArray(value)) return value.every(fits);
    const isSetAside = (key: string): boolean => isFilled(key, pass) || (!!pass.caller && isIdentityLike(key));
    return (
      requiredBy(node).every((key) => Object.hasOwn(value, key) || isFilled(key, pass)) &&
      Object.entries(value).every(([key, child]) => fits(child, key) || isSetAside(key))
    );
  });
}
