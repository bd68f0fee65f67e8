import { isObject, type Json, type JsonObject } from '../../protocol/json.js';
import { conjunctsOf, listOf, objectOf, own, unionsOf } from '../../protocol/schema.js';

/** The subschemas that describe one object or array. */
export interface Shape {
  nodes: Set<JsonObject>;
  /** Only the validator can tell which of the nodes will hold. */
  uncertain: boolean;
}

/** Python, Go and Java write flags into the pattern, as in `(?i)^paid$`. */
const INLINE_FLAGS = /^(\^?)((?:\(\?[imsu]+\))+)/;

/** Many published patterns, such as `[\w-.]`, are valid only outside Unicode mode. */
export function compilePattern(pattern: string): RegExp {
  const flags = [...new Set(INLINE_FLAGS.exec(pattern)?.[2]?.match(/[ims]/g))].join('');
  const source = pattern.replace(INLINE_FLAGS, '$1');
  try {
    return new RegExp(source, `${flags}u`);
  } catch {
    return new RegExp(source, flags);
  }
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
