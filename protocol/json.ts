export type Json = null | boolean | number | string | Json[] | JsonObject;
export type JsonObject = { [key: string]: Json };

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/**
 * Names the first part of a value that would not survive being stored, hashed and read back,
 * or returns undefined. An undefined property passes, because JSON leaves it out.
 */
export function whyNotJson(value: unknown, maxDepth: number, path = ''): string | undefined {
  const place = path || 'the value';
  if (value === null || typeof value === 'boolean') return undefined;
  if (typeof value === 'number') return Number.isFinite(value) ? undefined : `${place} is ${value}`;
  if (typeof value === 'string') return value.isWellFormed() ? undefined : `${place} holds a lone surrogate`;
  if (typeof value !== 'object') return `${place} is ${value === undefined ? 'undefined' : `a ${typeof value}`}`;
  const prototype = Object.getPrototypeOf(value);
  if (!Array.isArray(value) && prototype !== null && prototype !== Object.prototype) {
    return `${place} is a ${value.constructor?.name ?? 'class instance'}`;
  }
  if (maxDepth === 0) return `${place} is nested too deeply`;
  for (const [key, child] of Object.entries(value)) {
    if (!key.isWellFormed()) return `a key in ${place} holds a lone surrogate`;
    if (child === undefined && !Array.isArray(value)) continue;
    const problem = whyNotJson(child, maxDepth - 1, path ? `${path}.${key}` : key);
    if (problem) return problem;
  }
  return undefined;
}

/** Stops at the depth limit, so the check is safe on any value. */
export function nestsBeyond(value: unknown, levels: number): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return levels === 0 || Object.values(value).some((child) => nestsBeyond(child, levels - 1));
}

export function byteLength(text: string): number {
  return new TextEncoder().encode(text).length;
}
