import { ErrorCode, McpError } from '@modelcontextprotocol/sdk/types.js';
import { within } from '../../protocol/deadline.js';
import { type Outcome, outcome } from '../outcome.js';
import type { ToolContext } from '../tool.js';
import type { Connection } from './connection.js';
import { readResult } from './result.js';
import type { Session } from './session.js';
import { TurnedAway } from './transport.js';

interface RemoteTool {
  connection: Connection;
  /** The server's own name for the tool. */
  name: string;
  mutates: boolean;
  onError: 'failed' | 'unknown';
  timeoutMs: number;
}

const REFUSALS: number[] = [ErrorCode.InvalidParams, ErrorCode.MethodNotFound];

// The official SDK's words for a fault that it finds after the tool has run.
const AFTER_THE_FACT = /Output validation error|Invalid tools\/call result/;

/** Sends the call at most once. Throws whenever it was sent and nothing says what became of it. */
export async function callTool(tool: RemoteTool, args: unknown, ctx: ToolContext<unknown>): Promise<Outcome> {
  const { connection } = tool;
  let session: Session;
  try {
    // Giving up well before the tool's timeout, which would count as an unknown outcome.
    session = await within(tool.timeoutMs / 2, () => connection.ready());
    ctx.signal.throwIfAborted();
  } catch (error) {
    return notRun(connection, error);
  }
  try {
    const result = await send(session, tool, args, ctx);
    if ('data' in result) return result.data === null && !tool.mutates ? outcome.empty() : outcome.ok(result.data);
    const inDoubt = tool.mutates && (tool.onError === 'unknown' || AFTER_THE_FACT.test(result.complaint));
    if (inDoubt) throw new Error(result.complaint);
    return outcome.failed(connection.redact(result.complaint));
  } catch (error) {
    if (error instanceof TurnedAway) return notRun(connection, error);
    // No `cause`: the original may quote a secret.
    throw new Error(`MCP server "${connection.server.name}": ${connection.explain(error)}`);
  }
}

async function send(
  session: Session,
  { name, timeoutMs }: RemoteTool,
  args: unknown,
  { idempotencyKey, signal }: ToolContext<unknown>,
): Promise<ReturnType<typeof readResult>> {
  const params = { name, arguments: args, _meta: { 'countersign/idempotencyKey': idempotencyKey } };
  try {
    return readResult(await session.request({ method: 'tools/call', params }, { timeout: timeoutMs, signal }));
  } catch (error) {
    if (error instanceof McpError && REFUSALS.includes(error.code)) return { complaint: error.message };
    throw error;
  }
}

function notRun(connection: Connection, error: unknown): Outcome {
  const server = connection.server.name;
  const answer = error instanceof TurnedAway ? error : undefined;
  if (answer?.status === 401 || answer?.status === 403) {
    return outcome.authError(`MCP server "${server}" refused the credentials (HTTP ${answer.status}).`);
  }
  connection.log.warn({ server, reason: connection.explain(error) }, 'An MCP call did not run and will be tried again');
  return outcome.rateLimited({ retryAfter: answer?.retryAfter });
}
