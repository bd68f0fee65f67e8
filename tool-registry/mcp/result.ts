import { stringify } from 'safe-stable-stringify';
import { z } from 'zod';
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
  /** Its text blocks, one a line. */
  text: string;
  /** Its `structuredContent`, else its text if that is JSON. */
  json: unknown;
  /** All of it, as the model would read it. Null when it is empty. */
  data: unknown;
}

/** Throws on an answer that is no tool result. */
export function resultOf(answer: unknown): McpResult {
  const { data: result } = callResult.safeParse(answer);
  if (!result) throw new Error('its answer is not a tool result');
  const blocks = result.content ?? [];
  const structured = result.structuredContent ?? undefined;
  const text = textOf(blocks);
  const data = structured === undefined ? contentOf(blocks) : joined(structured, blocks);
  return { isError: Boolean(result.isError), text, json: structured ?? jsonIn(text), data };
}

export function inWords({ data }: McpResult): string {
  if (data === null) return 'The tool gave no reason.';
  return typeof data === 'string' ? data : JSON.stringify(data);
}

const textOf = (blocks: Block[]): string => blocks.flatMap((part) => part.text ?? []).join('\n');

function contentOf(blocks: Block[]): unknown {
  return blocks.every(({ type }) => type === 'text') ? textOf(blocks) || null : blocks.map(withoutBytes);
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

/** The model reads results as text, in which base64 only costs tokens. */
function withoutBytes({ resource, ...rest }: Block): object {
  if (['image', 'audio'].includes(rest.type) || (rest.mimeType && typeof rest.data === 'string')) delete rest.data;
  if (!resource) return rest;
  const { blob: _blob, ...described } = resource;
  return { ...rest, resource: described };
}
