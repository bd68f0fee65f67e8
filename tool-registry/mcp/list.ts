import { z } from 'zod';
import type { Session } from './session.js';

const MAX_PAGES = 1000;
const MAX_TOOLS = 10_000;
const LISTING_MS = 60_000;

// Only a name is needed to skip a tool by name. Wording or hints that are malformed count as absent.
const listedTool = z.object({
  name: z.string().catch(''),
  title: z.string().optional().catch(undefined),
  description: z.string().optional().catch(undefined),
  inputSchema: z.unknown().optional(),
  outputSchema: z.record(z.string(), z.unknown()).optional().catch(undefined),
  annotations: z.record(z.string(), z.unknown()).catch({}),
  execution: z.record(z.string(), z.unknown()).catch({}),
});
const page = z.object({ tools: z.array(listedTool), nextCursor: z.string().nullish() });

export type ListedTool = z.output<typeof listedTool>;

/** A tool that two pages repeat word for word is returned once. */
export async function listTools(session: Session): Promise<ListedTool[]> {
  const deadline = Date.now() + LISTING_MS;
  const tools = new Map<string, ListedTool>();
  const followed = new Set<string | undefined>();
  let cursor: string | undefined;
  // The list ends with no cursor, or with one that was followed before. An empty string is a cursor.
  while (!followed.has(cursor)) {
    if (followed.size === MAX_PAGES) throw new Error(`its list of tools runs past ${MAX_PAGES} pages`);
    followed.add(cursor);
    const answer = await session.request(
      { method: 'tools/list', params: { cursor } },
      { timeout: deadline - Date.now() },
    );
    const { data } = page.safeParse(answer);
    if (!data) throw new Error('its answer is not a list of tools');
    for (const tool of data.tools) tools.set(JSON.stringify(tool), tool);
    if (tools.size > MAX_TOOLS) throw new Error(`it lists more than ${MAX_TOOLS} tools`);
    cursor = data.nextCursor ?? undefined;
  }
  return [...tools.values()];
}
