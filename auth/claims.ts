// Reads a caller out of a token's claims, in the shapes that providers give them. Nothing here verifies.
import { CountersignError, messageOf } from '../protocol/errors.js';
import { checkLabel } from '../protocol/ids.js';
import { isObject } from '../protocol/json.js';

export const refusal = (problem: string): CountersignError =>
  new CountersignError('refused', `The token was refused: ${problem}. Get a new one from your identity provider.`);

/** A name may hold dots, as a URL does, so a dot leads inside a claim only where no claim has the whole name. */
function valuesAt(holder: unknown, name: string): unknown[] {
  if (!isObject(holder)) return [];
  if (Object.hasOwn(holder, name)) return [holder[name]];
  return Object.entries(holder).flatMap(([key, inner]) =>
    name.startsWith(`${key}.`) ? valuesAt(inner, name.slice(key.length + 1)) : [],
  );
}

/** Undefined if the token has no such claim. */
export function claimIn(claims: object, name: string): unknown {
  const [value, ...others] = valuesAt(claims, name);
  if (others.length > 0) throw refusal(`"${name}" leads to more than one of its claims`);
  return value ?? undefined;
}

/** A tenant or a subject: text, a whole number, or a list of just one of these. */
export function nameIn(claims: object, name: string): string {
  const values = [claimIn(claims, name)].flat();
  if (values.length > 1) throw refusal(`its "${name}" claim lists ${values.length} values, where it must name one`);
  const [value] = values;
  if (isObject(value)) throw refusal(`its "${name}" claim is an object, so name a field inside it, as in "${name}.id"`);
  // Two longer numbers can be parsed as the same one, which would join two tenants.
  if (typeof value === 'number' && !Number.isSafeInteger(value))
    throw refusal(`its "${name}" claim is a number that cannot be read exactly, and must be issued as text`);
  const text = typeof value === 'number' ? String(value) : value;
  try {
    checkLabel(`"${name}" claim`, text);
    return text;
  } catch (error) {
    throw refusal(messageOf(error).replace(/^The (.*)\.$/, 'its $1'));
  }
}

/** The scopes of all the named claims. Undefined if the token has none of those claims. */
export function scopesIn(claims: object, names: string[]): string[] | undefined {
  const present = names.map((name) => claimIn(claims, name)).filter((value) => value !== undefined);
  if (present.length === 0) return undefined;
  const scopes = present.flatMap((value) => (typeof value === 'string' ? value.split(' ').filter(Boolean) : value));
  if (scopes.every((scope) => typeof scope === 'string')) return scopes;
  throw refusal('its scopes are neither a string nor a list of strings');
}
