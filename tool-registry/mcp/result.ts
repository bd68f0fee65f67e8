import { stringify } from 'safe-stable-stringify';
import { z } from 'zod';
import { messageOf } from '../../protocol/errors.js';
import { checkCount, inspectFile, type NewFile, sniff } from '../../protocol/files.js';
import { isObject } from '../../protocol/json.js';

const block = z.looseObject({
  type: z.string(),
  text: z.string().optional(),
  resource: z.looseObject({}).optional(),
});
const callResult = z
  .object({
    content: z.array(block).nullish(),
    structuredContent: z.unknown().optional(),
    isError: z.boolean().nullish(),
  })
  .refine(({ content, structuredContent, isError }) => content || structuredContent !== undefined || isError);

type Block = z.output<typeof block>;

/** What a server answered to a call. */
export interface McpResult {
  isError: boolean;
  /** The result's text blocks, one a line. */
  text: string;
  /** The result's `structuredContent`, or else its text if that is JSON. */
  json: unknown;
  /** The whole result, as the model would read it. Null when the result is empty. */
  data: unknown;
  /** The result's images and embedded files. `data` describes them, and says why any is left out. */
  files: NewFile[];
}

/** Throws on an answer that is no tool result. */
export function resultOf(answer: unknown): McpResult {
  const { data: result } = callResult.safeParse(answer);
  if (!result) throw new Error('its answer is not a tool result');
  const { blocks, files, encoded } = takeFiles(result.content ?? []);
  const structured = result.structuredContent ?? undefined;
  const text = textOf(blocks);
  const data = structured === undefined ? contentOf(blocks) : joined(withoutCopies(structured, encoded), blocks);
  return { isError: Boolean(result.isError), text, json: structured ?? jsonIn(text), data, files };
}

export function inWords({ data }: McpResult): string {
  if (data === null) return 'The tool gave no reason.';
  return typeof data === 'string' ? data : JSON.stringify(data);
}

const textOf = (blocks: Block[]): string => blocks.flatMap((part) => part.text ?? []).join('\n');

function contentOf(blocks: Block[]): unknown {
  return blocks.every(({ type }) => type === 'text') ? textOf(blocks) || null : blocks;
}

function jsonIn(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** The structured form, and beside it whatever the blocks add. Servers repeat it as text: whole, by field or by item. */
function joined(structured: unknown, blocks: Block[]): unknown {
  const fields = typeof structured === 'object' ? Object.values(structured as object) : [];
  const said = new Set([structured, ...fields, ...fields.flat()].map((value) => stringify(value)));
  const repeats = ({ text }: Block): boolean =>
    text !== undefined && [text, jsonIn(text) ?? text].some((value) => said.has(stringify(value)));

  // The SDK has parsed the JSON by now, so only the text still has every digit of a large number.
  const marked = JSON.stringify(structured, (_, value: unknown) =>
    typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER ? `about ${value}` : value,
  );
  const isExact = marked === JSON.stringify(structured);
  if (!isExact && stringify(jsonIn(textOf(blocks))) === stringify(structured)) return contentOf(blocks);

  const value: unknown = JSON.parse(marked);
  const added = contentOf(isExact ? blocks.filter((part) => !repeats(part)) : blocks);
  if (added === null) return value;
  return isObject(value) && !('_content' in value) ? { _content: added, ...value } : { _content: added, _value: value };
}

/** A block's bytes in base64, if it has any, and the block without them. */
function split(part: Block): { base64: unknown; described: Block } {
  const { data, ...rest } = part;
  if (['image', 'audio'].includes(part.type) || (part.mimeType && typeof data === 'string'))
    return { base64: data, described: rest };
  const { blob, ...resource } = part.resource ?? {};
  return { base64: blob, described: part.resource ? { ...part, resource } : part };
}

/** Servers are loose with types, so a PDF or an image is known by its bytes. */
function fileOf({ type: kind, mimeType, resource }: Block, base64: string, number: number): NewFile {
  const data = Buffer.from(base64, 'base64');
  const type = sniff(data) ?? String(resource?.mimeType ?? mimeType ?? '');
  const named = /[^/:]+$/.exec(String(resource?.uri ?? '').replace(/[?#].*/s, ''))?.[0];
  return inspectFile({ name: named?.slice(-100) ?? `${kind}-${number}`, type, data });
}

/** Base64 in a result would only cost tokens. What cannot go to the model as a file is named to it as left out. */
function takeFiles(given: Block[]): { blocks: Block[]; files: NewFile[]; encoded: Set<unknown> } {
  const files: NewFile[] = [];
  const encoded = new Set<unknown>();
  const blocks = given.map(split).map(({ base64, described }) => {
    if (typeof base64 !== 'string') return described;
    if (base64) encoded.add(base64);
    try {
      const file = fileOf(described, base64, files.length + 1);
      checkCount([...files, file]);
      files.push(file);
      return described;
    } catch (error) {
      return { ...described, leftOut: messageOf(error) };
    }
  });
  return { blocks, files, encoded };
}

/** Some servers repeat a file's bytes in the structured form. */
function withoutCopies(structured: unknown, encoded: Set<unknown>): unknown {
  if (encoded.size === 0) return structured;
  return JSON.parse(JSON.stringify(structured, (_, value: unknown) => (encoded.has(value) ? '(a file)' : value)));
}
