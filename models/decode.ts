import { isObject, type Json, type JsonObject } from '../protocol/json.js';
import { listOf, objectOf } from '../protocol/schema.js';
import { excerpt } from '../protocol/text.js';
import { BadArguments, parseExactly } from './arguments.js';
import type { Dialect } from './dialects.js';
import { MARKER } from './strict-schema.js';
import { allowsNull, extrasOf, hasType, itemsOf, type Variant, variantsOf } from './variants.js';

/**
 * Turns a value in a dialect's strict form back into the form of the tool's own schema. Validates nothing: whatever is
 * not in the strict form passes through, because not every server enforces what it is sent.
 */
export function decode(wire: Json, root: JsonObject, dialect: Dialect): Json {
  const expand = (schemas: Json[]): Variant[] => schemas.flatMap((schema) => variantsOf(schema, root));
  const isRequired = (object: Variant, name: string): boolean => listOf(object.required).includes(name);

  function field(object: Variant, name: string): Json {
    const properties = objectOf(object.properties);
    if (Object.hasOwn(properties, name)) return properties[name] ?? false;
    return extrasOf(object) ?? isRequired(object, name);
  }

  function mayBeAbsent(object: Variant, name: string): boolean {
    return (
      Boolean(dialect.requiresAll) && Object.hasOwn(objectOf(object.properties), name) && !isRequired(object, name)
    );
  }

  function standsForAbsence(objects: Variant[], name: string, value: Json): boolean {
    if (!objects.some((object) => mayBeAbsent(object, name))) return false;
    if (value !== null) return objectOf(value)[MARKER.omit] === true && Object.keys(value).length === 1;
    return !allowsNull(expand(objects.map((object) => field(object, name))));
  }

  /** Tells a union's branches apart by their fields' names, types and constants. */
  function resembles(object: Variant, value: JsonObject): boolean {
    const accepts = (variant: Variant, child: Json): boolean =>
      hasType(child, variant.type) && (!variant.enum || listOf(variant.enum).includes(child));
    const fits = ([name, child]: [string, Json]): boolean =>
      (name === MARKER.entries && extrasOf(object) !== undefined) ||
      standsForAbsence([object], name, child) ||
      expand([field(object, name)]).some((variant) => accepts(variant, child));
    const expected = dialect.requiresAll ? Object.keys(objectOf(object.properties)) : listOf(object.required);
    return expected.every((name) => Object.hasOwn(value, String(name))) && Object.entries(value).every(fits);
  }

  function decodeObject(value: JsonObject, candidates: Variant[]): JsonObject {
    const alike = candidates.length > 1 ? candidates.filter((object) => resembles(object, value)) : [];
    const objects = alike.length > 0 ? alike : candidates;
    const decoded = new Map<string, Json>();
    const isOpen = objects.some((object) => extrasOf(object) !== undefined);
    for (const [name, child] of isOpen ? spreadEntries(value) : Object.entries(value)) {
      if (decoded.has(name)) throw new BadArguments(`The key "${excerpt(name, 60)}" appears twice.`);
      if (standsForAbsence(objects, name, child)) continue;
      decoded.set(name, decodeValue(child, expand(objects.map((object) => field(object, name)))));
    }
    return Object.fromEntries(decoded);
  }

  function decodeValue(value: Json, variants: Variant[]): Json {
    const ofType = (type: string): Variant[] => variants.filter((variant) => variant.type === type);
    if (Array.isArray(value)) {
      const items = expand(ofType('array').map(itemsOf));
      return value.map((item) => decodeValue(item, items));
    }
    if (!isObject(value)) return value;
    const text = value[MARKER.json];
    const isText = typeof text === 'string' && Object.keys(value).length === 1 && ofType('any').length > 0;
    return isText ? parseExactly(text) : decodeObject(value, ofType('object'));
  }

  return dialect.closed ? decodeValue(wire, expand([root])) : wire;
}

function spreadEntries(object: JsonObject): [string, Json][] {
  return Object.entries(object).flatMap(([name, child]): [string, Json][] => {
    if (name !== MARKER.entries) return [[name, child]];
    const malformed = (): BadArguments => new BadArguments(`${MARKER.entries} must be a list of {"key", "value"}.`);
    if (!Array.isArray(child)) throw malformed();
    return child.map((entry) => {
      const { key, value } = objectOf(entry);
      if (typeof key !== 'string' || value === undefined) throw malformed();
      return [key, value];
    });
  });
}
