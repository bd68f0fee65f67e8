// MCP as a front of the service. Each request gets a server of its own, which acts as that request's caller.
import {
  type CallToolResult,
  createMcpHandler,
  ProtocolError,
  ProtocolErrorCode,
  Server,
} from '@modelcontextprotocol/server';
import { formatDuration } from '../../protocol/duration.js';
import type { JsonObject } from '../../protocol/json.js';
import { limits } from '../../protocol/limits.js';
import type { Logger } from '../../protocol/log.js';
import { type Caller, Denied } from '../../service/caller.js';
import type { GuardedService } from '../../service/guarded.js';
import { waitMs } from '../../service/operation.js';
import { version } from '../openapi.js';
import { Problem, problemOf } from '../problem.js';
import { callTool, type Exchange, listTools } from './tools.js';

const INSTRUCTIONS =
  'These tools may move money. A call can wait for days until people sign it, and then goes on without you. ' +
  'Its result says whether anything was paid. Never change the arguments, or use another tool, to get round a wait or a rejection.';

function waitOf(request: Request): number {
  const asked = waitMs.safeParse(new URL(request.url).searchParams.get('wait') ?? undefined);
  if (asked.success) return asked.data ?? limits.mcpWaitMs;
  const most = formatDuration(limits.waitMs);
  throw new Problem(400, 'invalid_input', `"wait" must be a duration such as 5s, of ${most} at most.`);
}

/** A model reads this, and may mend its call. After a fault of the server's, the call may have been stored. */
function failure({ status, message }: Problem): CallToolResult {
  const doubt =
    ' The call may have been made all the same. Repeat it unchanged to find out, which never makes it twice.';
  return { isError: true, content: [{ type: 'text', text: status >= 500 ? message + doubt : message }] };
}

export async function serveMcp(
  { service, caller, log, inbox }: { service: GuardedService; caller: Caller; log: Logger; inbox?: string },
  request: Request,
  body: JsonObject,
): Promise<Response> {
  const exchange: Exchange = {
    tenant: caller.tenant ?? '',
    waitMs: waitOf(request),
    inbox,
    ask: ((name, input) => service.perform(caller, name, input)) as Exchange['ask'],
  };
  let denied: Denied | undefined;

  // `McpServer` would check arguments itself, and refuse what the tool's own schema coerces or fills in.
  const server = new Server(
    { name: 'countersign', version },
    { capabilities: { tools: {} }, instructions: INSTRUCTIONS },
  );
  server.setRequestHandler('tools/list', async () => ({
    tools: await listTools(exchange).catch((error: unknown) => {
      throw new ProtocolError(ProtocolErrorCode.InternalError, problemOf(error, log).message);
    }),
  }));
  server.setRequestHandler('tools/call', ({ params }) =>
    callTool(exchange, params.name, params.arguments ?? {}).catch((error: unknown) => {
      if (error instanceof ProtocolError) throw error;
      if (error instanceof Denied) denied = error;
      return failure(problemOf(error, log));
    }),
  );

  // Nothing here outlives its request, so nobody can listen for changes.
  const handler = createMcpHandler(() => server, { maxSubscriptions: 0, keepAliveMs: 0 });
  const response = await handler.fetch(request, { parsedBody: body });
  // The 2025 revisions answer with a stream, which begins before the tool is called. It is read to its end here, so that
  // a refusal of the token can still be an HTTP status, and a door that stops can still end the wait.
  const answer = response.body && (await response.arrayBuffer());
  if (denied) throw denied;
  // A stream asks to keep its connection, which would hold up a door that stops.
  response.headers.delete('connection');
  return new Response(answer, response);
}
