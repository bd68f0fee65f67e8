// A server on the official SDK that takes no handshake. Over HTTP it refuses `pay` unless `region` is in a header too.
import { inputRequired, McpServer } from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';
import { z } from 'zod';

let calls = 0;

export function statelessServer() {
  const server = new McpServer({ name: 'stateless', version: '1' });
  const inputSchema = z.object({ region: z.string().meta({ 'x-mcp-header': 'Region' }) });
  server.registerTool('pay', { inputSchema }, (_, { mcpReq }) => {
    const key = mcpReq._meta['countersign/idempotencyKey'];
    return { content: [{ type: 'text', text: JSON.stringify({ pid: process.pid, calls: ++calls, key }) }] };
  });
  server.registerTool('confirm', {}, () => inputRequired({ requestState: String(++calls) }));
  return server;
}

if (process.argv[2] === 'stdio') serveStdio(statelessServer, { legacy: 'reject' });
