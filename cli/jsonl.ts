import { readFile } from 'node:fs/promises';
import type { z } from 'zod';
import { CountersignError, messageOf } from '../protocol/errors.js';
import { excerpt } from '../protocol/text.js';

const ONE_A_LINE = 'Write one JSON object on each line.';

/** Reads a JSON Lines file whole, or names its first bad line. `use` refuses a line by throwing. */
export async function readLines<Line, Item>(
  file: string,
  shape: z.ZodType<Line>,
  use: (line: Line, source: { number: number; text: string }) => Item,
): Promise<Item[]> {
  const items: Item[] = [];
  for (const [index, line] of (await readText(file)).split(/\r\n?|\n/).entries()) {
    const source = { number: index + 1, text: line.trim() };
    try {
      if (source.text) items.push(use(parseLine(source.text, shape), source));
    } catch (error) {
      throw new CountersignError('invalid_input', `${file}, line ${source.number}: ${excerpt(messageOf(error))}`);
    }
  }
  if (items.length === 0) throw new CountersignError('invalid_input', `${file} is empty. ${ONE_A_LINE}`);
  return items;
}

function parseLine<Line>(line: string, shape: z.ZodType<Line>): Line {
  let value: unknown;
  try {
    value = JSON.parse(line);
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
    const cause = error instanceof TypeError ? 'it has another encoding. Save it as UTF-8.' : messageOf(error);
    throw new CountersignError('invalid_input', `Cannot read ${file} as UTF-8 text: ${cause}`);
  }
}
