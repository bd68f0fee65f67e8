import { isObject, type Json, type JsonObject } from '../../protocol/json.js';
import { compilePattern, conjunctsOf, listOf, objectOf, own, unionsOf } from './schema-tree.js';

/** The subschemas that describe one object or array. */
export interface Shape {
  nodes: Set<JsonObject>;
  /** Only the validator can tell which of the nodes will hold. */
  uncertain: boolean;
}

export function typeOf(value: Json): string {
  if (value === null) return 'null';
  if (Array.isArray(value)) return 'array';
  return Number.isInteger(value) ? 'integer' : typeof value;
}

export function literalsOf(node: JsonObject): Json[] | undefined {
  return node.const !== undefined ? [node.const] : Array.isArray(node.enum) ? node.enum : undefined;
}

/** Whether `holds` is true of a schema, given what its references, intersections and unions mean. */
export function satisfies(node: Json, root: JsonObject, holds: (node: JsonObject) => boolean): boolean {
  if (!isObject(node)) return node !== false;
  const recur = (part: Json): boolean => satisfies(part, root, holds);
  return holds(node) && conjunctsOf(node, root).every(recur) && unionsOf(node).every((union) => union.some(recur));
}

export function allowsType(schema: Json, type: string, root: JsonObject): boolean {
  return satisfies(schema, root, (node) => {
    const types = node.type === undefined ? literalsOf(node)?.map(typeOf) : [node.type].flat();
    return !types || types.includes(type) || (type === 'integer' && types.includes('number'));
  });
}

/** What one node says of a property or an item, if anything. */
export function memberOf(node: JsonObject, key: string | number): Json | undefined {
  if (typeof key === 'number') {
    if (Array.isArray(node.items)) return node.items[key] ?? node.additionalItems;
    return listOf(node.prefixItems)[key] ?? node.items ?? node.unevaluatedItems;
  }
  return (
    own(node.properties, key) ??
    Object.entries(objectOf(node.patternProperties)).find(([pattern]) => compilePattern(pattern).test(key))?.[1] ??
    node.additionalProperties
  );
}

export function shapeOf(schema: Json, root: JsonObject, choose: (branches: Json[]) => Json[]): Shape {
  const shape: Shape = { nodes: new Set(), uncertain: false };
  const add = (node: Json): void => {
    if (!isObject(node) || shape.nodes.has(node)) return;
    shape.nodes.add(node);
    const chosen = unionsOf(node).map(choose);
    const dependents = Object.values(objectOf(node.dependentSchemas ?? node.dependencies));
    const conditional = [node.then, node.else, ...dependents].filter(isObject);
    if (conditional.length > 0 || chosen.some((branches) => branches.length > 1)) shape.uncertain = true;
    for (const part of [...conjunctsOf(node, root), ...chosen.flat(), ...conditional]) add(part);
  };
  add(schema);
  return shape;
}

/** One schema for a property or an item, from all that a shape says of it. */
export function memberSchema({ nodes, uncertain }: Shape, key: string | number): Json {
  const members: Json[] = [];
  for (const node of nodes) {
    // A branch that is silent about a member accepts it as it is.
    const member = memberOf(node, key) ?? (uncertain && node.type !== undefined ? true : undefined);
    if (member !== undefined) members.push(member);
  }
  if (members.length <= 1) return members[0] ?? true;
  return uncertain ? { anyOf: members } : { allOf: members };
}
