import { hashOf } from '../protocol/hash.js';

const ACCEPTED = /^[\w-]{1,64}$/;
const MAPPED = /__[0-9a-f]{8}$/;

/**
 * A tool's name as every provider accepts it. The name depends on no other tool, so it is the same in every turn. A
 * name that only looks mapped is mapped too, or it could pass for another tool.
 */
export function wireName(name: string): string {
  if (ACCEPTED.test(name) && !MAPPED.test(name)) return name;
  return `${name.replace(/[^\w-]/g, '_').slice(0, 54)}__${hashOf(name).slice(0, 8)}`;
}

/** The form of call ID that every provider takes in another provider's turns. */
export const PORTABLE_ID = /^[\w-]{1,40}$/;
/**
 * The form of call ID that a provider takes back in its own turns. Kimi reads its tool's name in the ID, and gateways
 * hide signatures there.
 */
export const OWN_ID = /^[ -~]{1,32768}$/;

/** Returns a function that keeps a provider's call ID if it has the usable form and is new, and otherwise replaces it. */
export function uniqueCallIds(): (id: string, usable: RegExp) => string {
  const used = new Set<string>();
  return (id, usable) => {
    let unique = id;
    // Nine letters and digits is the one form that every provider takes.
    for (let n = used.size; used.has(unique) || !usable.test(unique); n++) {
      unique = `c${String(n).padStart(8, '0')}`;
    }
    used.add(unique);
    return unique;
  };
}
