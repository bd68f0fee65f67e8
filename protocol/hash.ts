import { sha256 } from '@noble/hashes/sha2.js';
import { bytesToHex, utf8ToBytes } from '@noble/hashes/utils.js';
import canonicalize from 'canonicalize';
import type { JsonObject } from './json.js';

/** RFC 8785. Throws on NaN, infinities and lone surrogates. */
export function canonicalJson(value: unknown): string {
  return canonicalize(value) ?? 'null';
}

/** SHA-256 of a value's canonical JSON, in hex. */
export function hashOf(value: unknown): string {
  return bytesToHex(sha256(utf8ToBytes(canonicalJson(value))));
}

export function fieldsThatDiffer(a: JsonObject, b: JsonObject): string[] {
  return Object.keys({ ...a, ...b }).filter((field) => canonicalJson([a[field]]) !== canonicalJson([b[field]]));
}
