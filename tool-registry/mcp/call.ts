import { ProtocolError, ProtocolErrorCode } from '@modelcontextprotocol/client';
import { within } from '../../protocol/bounded.js';
import type { Json } from '../../protocol/json.js';
import type { CompiledValue } from '../input/compile.js';
import { isOutcome, type Outcome, outcome } from '../outcome.js';
import type { ToolContext } from '../tool.js';
import type { Connection } from './connection.js';
import type { ListedTool } from './list.js';
import { inWords, type McpResult, resultOf } from './result.js';
import type { McpToolOptions } from './server.js';
import type { Session } from './session.js';
import { TurnedAway } from './transport.js';

interface RemoteTool {
  connection: Connection;
  listed: ListedTool;
  mutates: boolean;
  /** What a payment's result must fit, where no `readResult` reads it. */
  receipt: CompiledValue | undefined;
  readResult: McpToolOptions['readResult'];
  onError: 'failed' | 'unknown';
  timeoutMs: number;
}

const REFUSALS: number[] = [ProtocolErrorCode.InvalidParams, ProtocolErrorCode.MethodNotFound];

// The official SDK's words for a fault that it finds after the tool has run.
const AFTER_THE_FACT = /Output validation error|Invalid tools\/call result/;

/** Sends the call at most once. Throws whenever it was sent and nothing says what became of it. */
export async function callTool(tool: RemoteTool, args: unknown, ctx: ToolContext<unknown>): Promise<Outcome> {
  const { connection } = tool;
  let session: Session;
  try {
    // Gives up well before the tool's timeout, which would count as an unknown outcome.
    session = await within(tool.timeoutMs / 2, () => connection.ready());
    ctx.signal.throwIfAborted();
  } catch (error) {
    return notRun(connection, error);
  }
  try {
    const read = await judge(tool, await send(session, tool, args, ctx));
    return 'message' in read ? { ...read, message: connection.redact(read.message) } : read;
  } catch (error) {
    if (error instanceof TurnedAway) return notRun(connection, error);
    // No `cause`: the original may quote a secret.
    throw new Error(`MCP server "${connection.server.name}": ${connection.explain(error)}`);
  }
}

async function send(
  session: Session,
  { listed, timeoutMs }: RemoteTool,
  args: unknown,
  { idempotencyKey, signal }: ToolContext<unknown>,
): Promise<McpResult> {
  const _meta = { 'countersign/idempotencyKey': idempotencyKey };
  const params = { name: listed.name, arguments: args as Record<string, unknown>, _meta };
  try {
    return resultOf(await session.call(params, listed.inputSchema, { timeout: timeoutMs, signal }));
  } catch (error) {
    if (!(error instanceof ProtocolError)) throw error;
    const text = `MCP error ${error.code}: ${error.message}`;
    const result = resultOf({ isError: true, content: [{ type: 'text', text }], structuredContent: error.data });
    if (REFUSALS.includes(error.code)) return result;
    throw new Error(inWords(result));
  }
}

/** Throws when the result leaves in doubt what happened. */
async function judge(tool: RemoteTool, result: McpResult): Promise<Outcome> {
  const doubt = (why = ''): Error => new Error(why + inWords(result));
  if (result.isError && tool.mutates && AFTER_THE_FACT.test(result.text)) throw doubt();
  if (tool.readResult) {
    const read = await tool.readResult(result);
    if (!isOutcome(read)) throw doubt('readResult gave no outcome for: ');
    // Code that looks only at the text must not turn an error into a payment.
    if (result.isError && 'data' in read) throw doubt();
    return read;
  }
  if (result.isError) {
    if (tool.mutates && tool.onError === 'unknown') throw doubt();
    return outcome.failed(inWords(result));
  }
  const fit = await tool.receipt?.parse(result.json as Json | undefined);
  if (fit?.ok === false) throw doubt(`its result does not fit its output schema (${fit.problem}): `);
  return result.data === null && !tool.mutates
    ? outcome.empty()
    : outcome.ok(result.data, { files: result.files.length > 0 ? result.files : undefined });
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
