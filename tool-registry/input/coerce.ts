import { isSafeNumber, parse } from 'lossless-json';
import { type Json, type JsonObject, whyNotJson } from '../../protocol/json.js';
import { limits } from '../../protocol/limits.js';
import { allowsType, typeOf } from '../../protocol/schema.js';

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
