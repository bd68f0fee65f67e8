import { readFile } from 'node:fs/promises';
import { z } from 'zod';
import { CountersignError, messageOf } from '../../protocol/errors.js';
import { whyNotJson } from '../../protocol/json.js';
import { limits } from '../../protocol/limits.js';
import { excerpt } from '../../protocol/text.js';
import type { LabelledQuery } from '../../tool-registry/retrieval/evaluate.js';
import type { Searchable } from '../../tool-registry/retrieval/retriever.js';

const toolLine = z.object({
  name: z.string().min(1),
  description: z.string(),
  parameters: z.record(z.string(), z.unknown()).nullish(),
  effect: z.enum(['read', 'write', 'destructive']).nullish(),
  examples: z.array(z.string()).nullish(),
});

const queryLine = z.object({ query: z.string().trim().min(1), expected: z.array(z.string()).min(1) });

/** A level of arguments takes several levels of schema. */
const MAX_NESTING = limits.nesting * 4;

export function readCatalog(file: string): Promise<Searchable[]> {
  const names = new Set<string>();
  return readLines(file, toolLine, ({ name, description, parameters, effect, examples }) => {
    if (names.has(name)) throw new Error(`"${name}" is on an earlier line too. Give each tool its own name.`);
    names.add(name);
    if (whyNotJson(parameters ?? {}, MAX_NESTING)?.endsWith('deeply')) {
      throw new Error(`"parameters" is nested more than ${MAX_NESTING} levels deep. Flatten it.`);
    }
    return { name, description, schema: parameters ?? {}, effect: effect ?? 'read', examples: examples ?? [] };
  });
}

export function readQueries(file: string, catalog: Searchable[]): Promise<LabelledQuery[]> {
  const names = new Set(catalog.map(({ name }) => name));
  return readLines(file, queryLine, ({ query, expected }) => {
    const unknown = expected.find((name) => !names.has(name));
    if (unknown !== undefined) throw new Error(`the catalog has no tool "${unknown}". Correct "expected".`);
    return { query, expected: [...new Set(expected)] };
  });
}

async function readLines<Line, Item>(file: string, shape: z.ZodType<Line>, use: (line: Line) => Item): Promise<Item[]> {
  const items: Item[] = [];
  for (const [index, line] of (await readText(file)).split(/\r\n?|\n/).entries()) {
    try {
      if (line.trim()) items.push(use(parseLine(line, shape)));
    } catch (error) {
      throw new CountersignError('invalid_input', `${file}, line ${index + 1}: ${excerpt(messageOf(error))}`);
    }
  }
  if (items.length === 0) throw new CountersignError('invalid_input', `${file} is empty. ${ONE_A_LINE}`);
  return items;
}

const ONE_A_LINE = 'Write one JSON object on each line.';

function parseLine<Line>(line: string, shape: z.ZodType<Line>): Line {
  let value: unknown;
  try {
    value = JSON.parse(line.trim());
  } catch (error) {
    throw new Error(`not JSON (${messageOf(error)}). ${ONE_A_LINE}`);
  }
  const parsed = shape.safeParse(value);
  if (parsed.success) return parsed.data;
  const problems = parsed.error.issues.map(({ path, message }) =>
    path.length > 0 ? `"${path.join('.')}": ${message}.` : `${message}. ${ONE_A_LINE}`,
  );
  throw new Error(problems.join(' '));
}

async function readText(file: string): Promise<string> {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(await readFile(file));
  } catch (error) {
    throw new CountersignError('invalid_input', `Cannot read ${file} as UTF-8 text: ${messageOf(error)}`);
  }
}
