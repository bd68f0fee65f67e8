import { CountersignError } from '../../protocol/errors.js';
import type { Logger } from '../../protocol/log.js';
import { excerpt } from '../../protocol/text.js';
import type { ToolDefinition } from '../tool.js';
import { Connection } from './connection.js';
import { defineMcpTool } from './define.js';
import { type ListedTool, listTools } from './list.js';
import { NoReceipt } from './receipt.js';
import { checkServers, type McpServer, serverMistake } from './server.js';

export type { McpServer };

interface Offer {
  tools: ToolDefinition[];
  /** The tools that cannot be used. Each has been logged as a warning. */
  skipped: { server: string; tool: string; reason: string }[];
}

/** The tools of MCP servers as ordinary definitions, sorted by name. Throws unless every server answers. */
export async function connectMcp(
  servers: McpServer[],
  { takenNames, log }: { takenNames: string[]; log: Logger },
): Promise<Offer & { close(): Promise<void> }> {
  checkServers(servers);
  const connections = servers.map((server) => new Connection(server, log));
  const close = async (): Promise<void> => {
    await Promise.all(connections.map((connection) => connection.close()));
  };
  try {
    const offers = await Promise.all(connections.map(offerOf));
    const tools = offers.flatMap((offer) => offer.tools).sort((a, b) => (a.name < b.name ? -1 : 1));
    const skipped = offers.flatMap((offer) => offer.skipped);
    checkNames(tools, takenNames);
    for (const entry of skipped) log.warn(entry, 'Skipped an MCP tool');
    return { tools, skipped, close };
  } catch (error) {
    await close();
    throw error;
  }
}

async function offerOf(connection: Connection): Promise<Offer> {
  const { name: server, tools: config = {} } = connection.server;
  const options = new Map(Object.entries(config));
  const listed = await fetchTools(connection);
  const names = listed.map(({ name }) => name);
  const stray = [...options.keys()].find((name) => name !== '*' && !names.includes(name));
  if (stray !== undefined) throw serverMistake(server, `it has no tool "${excerpt(stray)}". Correct it under tools.`);

  const offer: Offer = { tools: [], skipped: [] };
  const shared = options.get('*');
  for (const tool of listed) {
    const own = options.get(tool.name);
    if ((own ?? shared) === false) continue;
    try {
      if (names.indexOf(tool.name) !== names.lastIndexOf(tool.name)) throw new Error('Another tool has its name.');
      offer.tools.push(defineMcpTool(connection, tool, shared || {}, own || {}));
    } catch (error) {
      if (error instanceof NoReceipt) {
        const problem = `a refusal from "${excerpt(tool.name)}" could pass for a payment, because ${error.message}`;
        throw serverMistake(server, `${problem}. Give it a readResult.`);
      }
      offer.skipped.push({ server, tool: excerpt(tool.name), reason: connection.explain(error) });
    }
  }
  return offer;
}

async function fetchTools(connection: Connection): Promise<ListedTool[]> {
  try {
    return await listTools(await connection.ready());
  } catch (error) {
    const { server } = connection;
    const advice = 'url' in server ? 'Check its url and headers.' : 'Check its command, and the log for its stderr.';
    const message = `MCP server "${server.name}" gave no tools: ${connection.explain(error)}. ${advice}`;
    throw new CountersignError('unavailable', message);
  }
}

/** Choosing a winner would let a name move from one tool to another under an open approval. */
function checkNames(tools: ToolDefinition[], takenNames: string[]): void {
  const taken = new Set(takenNames);
  for (const { name } of tools) {
    if (taken.has(name)) {
      const message = `Two tools are named "${excerpt(name)}". Give the MCP tool another name, or leave it out.`;
      throw new CountersignError('invalid_config', message);
    }
    taken.add(name);
  }
}
