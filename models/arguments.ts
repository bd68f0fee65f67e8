import { isSafeNumber, parse } from 'lossless-json';
import { messageOf } from '../protocol/errors.js';
import { byteLength, type Json, whyNotJson } from '../protocol/json.js';
import { limits } from '../protocol/limits.js';
import { excerpt } from '../protocol/text.js';

/** Arguments that cannot be used. The error's message goes back to the model. */
export class BadArguments extends Error {}

/** JSON text whose value is beyond doubt. Nothing is repaired or rounded. */
export function parseExactly(text: string): Json {
  const bytes = byteLength(text);
  if (bytes > limits.argumentBytes) {
    throw new BadArguments(`The arguments take ${bytes} bytes, and the limit is ${limits.argumentBytes}.`);
  }
  try {
    // The value comes from the built-in parser, which shows a `__proto__` key as the key that it is.
    const value: Json = JSON.parse(text);
    checkStructure(value);
    checkExact(text);
    return value;
  } catch (error) {
    if (error instanceof BadArguments) throw error;
    throw new BadArguments(`The arguments are not valid JSON: ${excerpt(messageOf(error), 200)}`);
  }
}

/** Refuses what the built-in parser would silently change: a number that it rounds, a key that appears twice. */
export function checkExact(text: string): void {
  parse(text, null, { parseNumber: exactNumber, onDuplicateKey: refuseDuplicate });
}

export function checkStructure(value: Json): void {
  const problem = whyNotJson(value, limits.nesting);
  if (problem) throw new BadArguments(`The arguments cannot be used: ${excerpt(problem, 200)}.`);
  if (hasProtoKey(value)) throw new BadArguments('The key "__proto__" is not allowed.');
}

function hasProtoKey(value: Json): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return Object.hasOwn(value, '__proto__') || Object.values(value).some(hasProtoKey);
}

function exactNumber(text: string): number {
  if (isSafeNumber(text)) return Number(text);
  throw new BadArguments(`The number ${excerpt(text, 40)} would be rounded. Send it as a string if the field allows.`);
}

function refuseDuplicate({ key }: { key: string }): never {
  throw new BadArguments(`The key "${excerpt(key, 60)}" appears twice.`);
}
