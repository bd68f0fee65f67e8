// A stdio server on the official SDK. `append` adds a line to a file, and can exit before it answers.
import { appendFileSync } from 'node:fs';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import { z } from 'zod';

console.error(`starting with ${process.env.API_KEY}`);
const server = new McpServer({ name: 'crashing', version: '1' });
server.registerTool('append', { inputSchema: { crash: z.boolean().optional() } }, ({ crash }) => {
  appendFileSync(process.argv[2], 'effect\n');
  if (crash) process.exit(1);
  return { content: [{ type: 'text', text: String(process.pid) }] };
});
server.registerTool('misreport', { outputSchema: { id: z.string() } }, () => ({ content: [], structuredContent: {} }));
await server.connect(new StdioServerTransport());
