import { hashOf } from '../protocol/hash.js';

const ACCEPTED = /^[\w-]{1,64}$/;
const MAPPED = /__[0-9a-f]{8}$/;

/**
 * A tool's name as every provider accepts it. It depends on no other tool, so it is the same in every turn.
 * A name that only looks mapped is mapped too, or it could pass for another tool.
 */
export function wireName(name: string): string {
  if (ACCEPTED.test(name) && !MAPPED.test(name)) return name;
  return `${name.replace(/[^\w-]/g, '_').slice(0, 54)}__${hashOf(name).slice(0, 8)}`;
}

/** Returns a function that keeps a provider's call ID if it is well formed and new, and otherwise replaces it. */
export function uniqueCallIds(): (id: string) => string {
  const used = new Set<string>();
  return (id) => {
    let unique = id;
    // Nine letters and digits is the one form that every provider takes.
    for (let n = used.size; used.has(unique) || !/^[\w-]{1,40}$/.test(unique); n++) {
      unique = `c${String(n).padStart(8, '0')}`;
    }
    used.add(unique);
    return unique;
  };
}
