import { CountersignError } from '../../protocol/errors.js';
import { isObject, type Json, type JsonObject } from '../../protocol/json.js';
import { choicesOf, nodesOf, resolve } from '../../protocol/schema.js';
import { excerpt } from '../../protocol/text.js';

export { conjunctsOf, nodesOf, objectOf, unionsOf } from '../../protocol/schema.js';

/** A reference that we could not follow might hide an identity field, so it is refused. */
export function checkReferences(root: JsonObject): void {
  const nodes = new Set<Json | undefined>(nodesOf(root));
  const finished = new Set<Json>();
  const follow = (node: Json | undefined, trail: Json[]): void => {
    if (!isObject(node) || finished.has(node)) return;
    if (trail.includes(node)) throw new CountersignError('invalid_config', 'A $ref leads back to itself. Remove it.');
    const ref = node.$dynamicRef ?? node.$recursiveRef ?? node.$ref;
    if (ref !== undefined && (ref !== node.$ref || !nodes.has(resolve(root, ref)))) {
      const name = excerpt(JSON.stringify(ref));
      throw new CountersignError('invalid_config', `Cannot follow the reference ${name}. Use a $ref into "#/$defs".`);
    }
    for (const next of choicesOf(node, root).flat()) follow(next, [...trail, node]);
    finished.add(node);
  };
  for (const node of nodes) follow(node, []);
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
