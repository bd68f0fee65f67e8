import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import type { z } from 'zod';
import { CountersignError, messageOf } from '../protocol/errors.js';
import { limits } from '../protocol/limits.js';
import type { Refusal } from '../protocol/run.js';
import { excerpt } from '../protocol/text.js';

const ONE_A_LINE = 'Write one JSON object on each line.';
const PROBLEMS_NAMED = 5;

export const badLine = (file: string, { line, message }: Refusal): CountersignError =>
  new CountersignError('invalid_input', `${file}, line ${line}: ${message}`);

/** Reads a JSON Lines file, and sets its bad lines apart. `use` refuses a line by throwing. */
export async function sortLines<Line, Item>(
  file: string,
  shape: z.ZodType<Line>,
  use: (line: Line, source: { number: number; text: string }) => Item,
  maxBytes: number = limits.jsonlBytes,
): Promise<{ items: Item[]; bad: Refusal[] }> {
  const items: Item[] = [];
  const bad: Refusal[] = [];
  // One more for what follows the last line's end, and one to show that there are too many.
  const lines = (await readText(file, maxBytes)).split(/\r\n?|\n/, limits.jsonlLines + 2);
  if (lines.length - (lines.at(-1) ? 0 : 1) > limits.jsonlLines) throw tooLarge(file, `${limits.jsonlLines} lines`);
  for (const [index, line] of lines.entries()) {
    const source = { number: index + 1, text: line.trim() };
    try {
      if (source.text) items.push(use(parseLine(source.text, shape), source));
    } catch (error) {
      bad.push({ line: source.number, code: 'invalid_input', message: excerpt(messageOf(error)) });
    }
  }
  if (items.length + bad.length === 0) throw new CountersignError('invalid_input', `${file} is empty. ${ONE_A_LINE}`);
  return { items, bad };
}

/** Reads a JSON Lines file whole, or names its first bad line. */
export async function readLines<Line, Item>(...given: Parameters<typeof sortLines<Line, Item>>): Promise<Item[]> {
  const { items, bad } = await sortLines(...given);
  if (bad[0]) throw badLine(given[0], bad[0]);
  return items;
}

function parseLine<Line>(line: string, shape: z.ZodType<Line>): Line {
  if (Buffer.byteLength(line) > limits.jsonlLineBytes) {
    throw new Error(`it is over the limit of ${limits.jsonlLineBytes} bytes for a line. ${ONE_A_LINE}`);
  }
  let value: unknown;
  try {
    value = JSON.parse(line);
  } catch (error) {
    throw new Error(`not JSON (${messageOf(error)}). ${ONE_A_LINE}`);
  }
  const parsed = shape.safeParse(value);
  if (parsed.success) return parsed.data;
  const problems = parsed.error.issues
    .slice(0, PROBLEMS_NAMED)
    .map(({ path, message }) => (path.length > 0 ? `"${path.join('.')}": ${message}.` : `${message}. ${ONE_A_LINE}`));
  throw new Error(problems.join(' '));
}

function tooLarge(file: string, limit: string): CountersignError {
  return new CountersignError('invalid_input', `${file} is over the limit of ${limit}. Split it.`);
}

async function readText(file: string, maxBytes: number): Promise<string> {
  try {
    // At most one byte past the limit, also from a pipe, which has no size to ask for.
    const bytes = await buffer(createReadStream(file, { end: maxBytes }));
    if (bytes.length > maxBytes) throw tooLarge(file, `${maxBytes} bytes`);
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch (error) {
    if (error instanceof CountersignError) throw error;
    const cause = error instanceof TypeError ? 'it has another encoding. Save it as UTF-8.' : messageOf(error);
    throw new CountersignError('invalid_input', `Cannot read ${file} as UTF-8 text: ${cause}`);
  }
}
