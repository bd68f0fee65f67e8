import { z } from 'zod';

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

/** The server's complaint, or the tool's data, which is null when there is none. Throws on anything else. */
export function readResult(answer: unknown): { complaint: string } | { data: unknown } {
  const { data: result } = callResult.safeParse(answer);
  if (!result) throw new Error('its answer is not a tool result');
  const blocks = result.content ?? [];
  const text = blocks.flatMap((part) => part.text ?? []).join('\n');
  if (result.isError) return { complaint: text || 'The tool reported an error and gave no reason.' };
  const content = blocks.every(({ type }) => type === 'text') ? text || null : blocks.map(withoutBytes);
  const { structuredContent } = result;
  return { data: content && isRounded(structuredContent) ? content : (structuredContent ?? content) };
}

/** The SDK has parsed the JSON by now, so only the text still has every digit of such a number. */
function isRounded(value: unknown): boolean {
  if (typeof value === 'number') return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return typeof value === 'object' && value !== null && Object.values(value).some(isRounded);
}

/** The model reads results as text, in which base64 only costs tokens. */
function withoutBytes({ data: _data, resource, ...rest }: Block): object {
  if (!resource) return rest;
  const { blob: _blob, ...described } = resource;
  return { ...rest, resource: described };
}
