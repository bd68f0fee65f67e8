import { z } from 'zod';
import { nestsBeyond } from '../../protocol/json.js';
import { limits } from '../../protocol/limits.js';
import type { LabelledQuery } from '../../tool-registry/retrieval/evaluate.js';
import type { Searchable } from '../../tool-registry/retrieval/retriever.js';
import { wordsOf } from '../../tool-registry/retrieval/terms.js';
import { readLines } from '../jsonl.js';

/** Counted before its items are checked, because each wrong one costs an error. */
const texts = z
  .array(z.unknown())
  .max(limits.evalListItems, `over the limit of ${limits.evalListItems} items`)
  .pipe(z.array(z.string()));

const toolLine = z.object({
  name: z.string().min(1),
  description: z.string(),
  parameters: z.record(z.string(), z.unknown()).nullish(),
  effect: z.enum(['read', 'write', 'destructive']).nullish(),
  examples: texts.nullish(),
});

const queryLine = z.object({ query: z.string().trim().min(1), expected: texts.check(z.minLength(1)) });

/** A level of arguments takes several levels of schema. */
const MAX_NESTING = limits.nesting * 4;

/** An index grows with its vocabulary far more than with its text. */
function readIndexed<Line, Item>(file: string, shape: z.ZodType<Line>, use: (line: Line) => Item): Promise<Item[]> {
  const words = new Set<string>();
  const counting = (line: Line, { text }: { text: string }): Item => {
    const item = use(line);
    for (const word of wordsOf(text)) words.add(word);
    if (words.size <= limits.evalDistinctWords) return item;
    throw new Error(`the file is over the limit of ${limits.evalDistinctWords} different words. Split it.`);
  };
  return readLines(file, shape, counting, limits.evalFileBytes);
}

export function readCatalog(file: string): Promise<Searchable[]> {
  const names = new Set<string>();
  return readIndexed(file, toolLine, ({ name, description, parameters, effect, examples }) => {
    if (names.has(name)) throw new Error(`"${name}" is on an earlier line too. Give each tool its own name.`);
    names.add(name);
    if (nestsBeyond(parameters, MAX_NESTING)) {
      throw new Error(`"parameters" is nested more than ${MAX_NESTING} levels deep. Flatten it.`);
    }
    return { name, description, schema: parameters ?? {}, effect: effect ?? 'read', examples: examples ?? [] };
  });
}

export function readQueries(file: string, catalog: Searchable[]): Promise<LabelledQuery[]> {
  const names = new Set(catalog.map(({ name }) => name));
  return readIndexed(file, queryLine, ({ query, expected }) => {
    const unknown = expected.find((name) => !names.has(name));
    if (unknown !== undefined) throw new Error(`the catalog has no tool "${unknown}". Correct "expected".`);
    return { query, expected: [...new Set(expected)] };
  });
}
