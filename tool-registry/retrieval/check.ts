import type { Json, JsonObject } from '../../protocol/json.js';
import { conjunctsOf, nodesOf, objectOf, unionsOf } from '../../protocol/schema.js';
import { LexicalIndex } from './lexical.js';
import { topOf } from './ranking.js';
import type { Searchable } from './searchable.js';
import { termsOf } from './terms.js';

interface ConfusablePair {
  tools: [Searchable, Searchable];
  /** From 0 to 1: how well each answers a search for the other, taking the weaker direction. */
  likeness: number;
}

const CONFUSABLE = 0.7;
/** A mix-up costs more when one of the two is destructive. */
const CONFUSABLE_IF_DESTRUCTIVE = 0.5;
/** Keeps the report of a catalog full of copies linear in its size. */
const NEIGHBOURS = 5;

/** Tools whose names and descriptions say nearly the same, the most alike first. */
export function confusablePairs(tools: Searchable[]): ConfusablePair[] {
  const index = new LexicalIndex(tools.map((tool) => ({ ...tool, schema: {} })));
  const places = [...tools.keys()];
  const neighbours = tools.map(({ name, description }, place) => {
    const scores = index.score([...new Set(termsOf(`${name} ${description}`))]);
    const nearest = topOf(scores, places, NEIGHBOURS + 1);
    return new Map(nearest.map((other) => [other, (scores[other] ?? 0) / (scores[place] ?? 1)]));
  });
  const pairs = neighbours.flatMap((nearest, place) =>
    [...nearest]
      .filter(([other]) => other > place)
      .map(([other, share]) => ({
        tools: [tools[place], tools[other]] as ConfusablePair['tools'],
        likeness: Math.min(1, share, neighbours[other]?.get(place) ?? 0),
      })),
  );
  return pairs.filter(isConfusable).sort((a, b) => b.likeness - a.likeness);
}

function isConfusable({ tools, likeness }: ConfusablePair): boolean {
  return likeness >= (tools.some(({ effect }) => effect === 'destructive') ? CONFUSABLE_IF_DESTRUCTIVE : CONFUSABLE);
}

/** The names of the fields, at any depth, that the model has to guess at. */
export function undescribedFields(tool: Searchable): string[] {
  const root = tool.schema as JsonObject;
  const isDescribed = (field: Json): boolean => {
    const node = objectOf(field);
    if (typeof node.description === 'string' && node.description.trim()) return true;
    return 'const' in node || [...conjunctsOf(node, root), ...unionsOf(node).flat()].some(isDescribed);
  };
  const fields = nodesOf(root).flatMap((node) => Object.entries(objectOf(node.properties)));
  return [...new Set(fields.filter(([, field]) => !isDescribed(field)).map(([name]) => name))];
}
