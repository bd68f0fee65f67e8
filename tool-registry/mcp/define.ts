import { parseDuration } from '../../protocol/duration.js';
import { hashOf } from '../../protocol/hash.js';
import { compileInput, compileValue } from '../input/compile.js';
import { fieldNames, plainName } from '../input/identity-fields.js';
import { withoutFilling } from '../input/json-schema.js';
import type { InputSchema, JsonSchema } from '../input/validator.js';
import type { EffectKind, IdentitySource, MutationOption, ToolDefinition } from '../tool.js';
import { callTool } from './call.js';
import type { Connection } from './connection.js';
import type { ListedTool } from './list.js';
import { receiptOf } from './receipt.js';
import type { McpToolOptions } from './server.js';

const DEFAULT_TIMEOUT_MS = 30_000;

/** The type asks for each new option, since one that was missed would let a server's hint turn its tool into a read. */
const MUTATION_OPTIONS: Record<MutationOption, true> = {
  preview: true,
  businessKey: true,
  repeatable: true,
  amount: true,
  payee: true,
  approval: true,
  mandate: true,
  warnings: true,
  editable: true,
  notBefore: true,
  breaker: true,
  recovery: true,
  settlement: true,
  undo: true,
};
const FOR_MUTATIONS = new Set(Object.keys(MUTATION_OPTIONS));

/** Throws the reason when the tool cannot be used. `shared` is the config's `'*'`, and `own` wins over it. */
export function defineMcpTool(
  connection: Connection,
  listed: ListedTool,
  shared: McpToolOptions,
  own: McpToolOptions,
): ToolDefinition {
  const { server } = connection;
  if (!listed.name) throw new Error('It has no name.');
  if (listed.execution.taskSupport === 'required') throw new Error('It runs only as an MCP task.');
  const effect = own.effect ?? shared.effect ?? (server.trustAnnotations ? hintedEffect(listed, own) : 'destructive');
  const mutates = effect !== 'read';
  const { onError, readResult, ...options } = { ...inherited(shared, own, mutates), ...stated(own) };
  // In an update, a default that we filled in would overwrite what the server has stored.
  const input = options.input ?? withoutFilling(listed.inputSchema as JsonSchema);
  const identity = { ...applicable(shared.identity, input, own), ...own.identity };
  // The catalog would refuse the whole config over this one schema.
  compileInput(input, identity);

  const name = catalogName(server.name, listed.name);
  const movesMoney = options.amount !== undefined;
  const remote = {
    connection,
    listed,
    mutates,
    receipt: movesMoney && !readResult ? receiptOf(listed) : undefined,
    readResult,
    onError: onError ?? (movesMoney || effect === 'destructive' ? 'unknown' : 'failed'),
    timeoutMs: parseDuration(options.timeout) ?? DEFAULT_TIMEOUT_MS,
  };
  // A key for each task would let two tasks pay one invoice, so a payment gets none, and the catalog asks for its own.
  const businessKey: ToolDefinition['businessKey'] = (args, { taskId }) => `${name}:${hashOf([taskId, args])}`;
  return {
    name,
    description: (listed.description?.trim() || listed.title?.trim() || listed.name).toWellFormed(),
    ...(mutates && !movesMoney && !options.repeatable && { businessKey }),
    run: (args, ctx) => callTool(remote, args, ctx),
    ...options,
    effect,
    input,
    identity,
  };
}

/**
 * A tool's name in the catalog depends on the server's and the tool's names alone, because approvals and the ledger
 * hold it.
 */
function catalogName(server: string, tool: string): string {
  const name = `${server}.${tool}`;
  if (/^[\w.-]{1,128}$/.test(name)) return name;
  return `${name.replace(/[^\w.-]/g, '_').slice(0, 119)}-${hashOf(tool.toWellFormed()).slice(0, 8)}`;
}

/** No hint lowers a tool below what its name or its own options say. */
function hintedEffect({ name, annotations }: ListedTool, own: McpToolOptions): EffectKind {
  if (/^(delete|wire)[_-]/i.test(name)) return 'destructive';
  if (annotations.readOnlyHint === true && !Object.keys(own).some((key) => FOR_MUTATIONS.has(key))) return 'read';
  return annotations.destructiveHint === false ? 'write' : 'destructive';
}

function stated(options: McpToolOptions, keep: (key: string) => boolean = () => true): McpToolOptions {
  return Object.fromEntries(Object.entries(options).filter(([key, value]) => value !== undefined && keep(key)));
}

/** What of `'*'` makes sense for this tool. */
function inherited(shared: McpToolOptions, own: McpToolOptions, mutates: boolean): McpToolOptions {
  const replaced = own.businessKey || own.repeatable ? ['businessKey', 'repeatable'] : [];
  return stated(shared, (key) => (mutates ? !replaced.includes(key) : !FOR_MUTATIONS.has(key)));
}

/** The part of a shared identity mapping that names fields of this tool which its own mapping does not. */
function applicable(
  mapping: Record<string, IdentitySource> | undefined,
  input: InputSchema,
  own: McpToolOptions,
): Record<string, IdentitySource> {
  if (!mapping) return {};
  const fields = new Set(fieldNames(compileValue(input).jsonSchema).map(plainName));
  for (const field of Object.keys(own.identity ?? {})) fields.delete(plainName(field));
  return Object.fromEntries(Object.entries(mapping).filter(([field]) => fields.has(plainName(field))));
}
