import { z } from 'zod';
import { FINAL_ANSWER, FIND_TOOLS, READ_RESULT } from '../protocol/built-ins.js';
import { messageOf } from '../protocol/errors.js';
import { hashOf } from '../protocol/hash.js';
import { isObject } from '../protocol/json.js';
import { limits } from '../protocol/limits.js';
import type { SigningPolicy } from '../protocol/request.js';
import { excerpt, globMatcher } from '../protocol/text.js';
import type { SettlementTerms } from '../protocol/witness.js';
import { callback, checked, duration, mistake, positiveDuration, repeated } from './checking.js';
import { type CompiledInput, compileInput } from './input/compile.js';
import { policyOf, signingOf } from './policy.js';
import type { Searchable } from './retrieval/retriever.js';
import type { ToolDefinition } from './tool.js';

/** A checked tool, with its defaults filled in. */
export interface Tool extends Searchable {
  handlers: ToolDefinition;
  scopes: string[];
  input: CompiledInput;
  /** Changes with the name, the effect or the input schema, and so voids signatures. */
  fingerprint: string;
  /** Undefined when a function decides for each call. */
  signing: SigningPolicy | null | undefined;
  timeoutMs: number;
  pollForMs: number;
  landsWithinMs: number;
  resendWithinMs: number | undefined;
  queue: string | undefined;
  editable: string[];
  /** After this many first sends in a row have ended unknown, further calls are held. */
  breaker: number;
  direct: boolean;
  concurrency: number;
  settlement: SettlementTerms | undefined;
}

export type Catalog = ReadonlyMap<string, Tool>;

/** What `--queues` calls the queue that runs workflows, the model, and tools with no queue of their own. */
export const LOOP_QUEUE = 'loop';

const HOUR_MS = 3_600_000;

const common = z.strictObject({
  name: z
    .string()
    .regex(/^[\w.-]{1,128}$/, 'expected 1 to 128 letters, digits, underscores, dots or hyphens')
    .refine((name) => ![FIND_TOOLS, READ_RESULT, FINAL_ANSWER].includes(name), 'a built-in tool has this name'),
  description: z.string().trim().min(1),
  effect: z.enum(['read', 'write', 'destructive']),
  input: z.custom((input) => typeof input === 'object' && input !== null, 'expected a zod schema or a JSON Schema'),
  examples: z.array(z.string()).default([]),
  scopes: z.array(z.string().min(1)).default([]),
  identity: z.record(z.string(), z.enum(['tenant', 'subject', 'scopes', 'argument'])).optional(),
  timeout: positiveDuration.refine((ms) => ms <= HOUR_MS, 'must be an hour or less').default(30_000),
  pollFor: positiveDuration.default(24 * HOUR_MS),
  queue: z
    .string()
    .regex(/^[\w-]{1,64}$/, 'expected 1 to 64 letters, digits, underscores or hyphens')
    .refine((queue) => queue !== LOOP_QUEUE, 'leave it out to run the tool beside the loop')
    .optional(),
  direct: z.boolean().default(false),
  concurrency: z.int().min(1).max(limits.sendsAtOnce).default(16),
  run: callback,
});

const mutatingOnly = {
  preview: callback.optional(),
  businessKey: callback.optional(),
  repeatable: z.boolean().optional(),
  amount: callback.optional(),
  payee: callback.optional(),
  approval: z.unknown().optional(),
  mandate: z.unknown().optional(),
  warnings: callback.optional(),
  notBefore: callback.optional(),
  editable: z.array(z.string()).default([]),
  breaker: z
    .union([z.literal(false).transform(() => Infinity), z.int().min(1)], 'expected a whole number from 1, or false')
    .default(10),
  recovery: z
    .strictObject({
      resendWithin: z
        .union([z.literal('forever').transform(() => Infinity), positiveDuration], "expected a duration or 'forever'")
        .optional(),
      lookup: callback.optional(),
      settle: duration.optional(),
    })
    .optional(),
  settlement: z
    .strictObject({
      check: callback,
      expectWithin: positiveDuration.default(72 * HOUR_MS),
      watchFor: duration.default(0),
      wait: z.boolean().default(false),
    })
    .transform(({ expectWithin, watchFor, wait }) => ({ expectWithinMs: expectWithin, watchForMs: watchFor, wait }))
    .optional(),
  undo: z.strictObject({ tool: z.string(), args: callback }).optional(),
};

const shape = common.extend(mutatingOnly);

function checkEffect(owner: string, tool: ToolDefinition): void {
  if (tool.effect === 'read') {
    const field = Object.keys(mutatingOnly).find((name) => tool[name as keyof ToolDefinition] !== undefined);
    if (field) throw mistake(owner, field, 'only a write or destructive tool takes this');
    return;
  }
  if (tool.effect === 'write' && /(^|\.)(delete|wire)_/i.test(tool.name)) {
    throw mistake(owner, 'effect', "a tool named delete_* or wire_* must be 'destructive'");
  }
  if (Boolean(tool.businessKey) === Boolean(tool.repeatable)) {
    throw mistake(owner, 'businessKey', 'a mutating tool needs either this or `repeatable: true`, and not both');
  }
}

function defaultSigning(tool: ToolDefinition): SigningPolicy | null | undefined {
  if (typeof tool.approval === 'function') return undefined;
  return signingOf(tool, tool.approval ?? (tool.effect === 'destructive' ? { role: 'approver' } : 'none'));
}

function checkMandate(owner: string, tool: ToolDefinition): void {
  const { mandate, amount, payee } = tool;
  if (mandate === undefined) return;
  if (!amount || !payee) throw mistake(owner, 'mandate', 'it takes an `amount`, and a `payee` with an account');
  if (defaultSigning(tool) === null)
    throw mistake(
      owner,
      'mandate',
      'it stands in for an `approval`. This tool asks for none, so its bounds would stop nothing',
    );
  if (typeof mandate !== 'function') policyOf(owner, 'mandate', mandate);
}

function compileTool(tool: ToolDefinition, index: number): Tool {
  const owner = typeof tool?.name === 'string' ? `Tool "${excerpt(tool.name)}"` : `Tool number ${index + 1}`;
  const options = checked(owner, shape, tool);
  const { name, description, effect, examples, scopes, timeout, pollFor, queue, recovery, editable } = options;
  checkEffect(owner, tool);
  checkMandate(owner, tool);
  let input: CompiledInput;
  try {
    input = compileInput(tool.input, tool.identity);
  } catch (error) {
    throw mistake(owner, 'input', messageOf(error));
  }
  const absent = editable.find(
    (field) => !isObject(input.jsonSchema.properties) || !Object.hasOwn(input.jsonSchema.properties, field),
  );
  if (absent !== undefined) throw mistake(owner, 'editable', `the model gives no argument "${excerpt(absent)}"`);
  return {
    name,
    description,
    effect,
    examples,
    scopes,
    queue,
    editable,
    breaker: options.breaker,
    direct: options.direct,
    concurrency: options.concurrency,
    settlement: options.settlement,
    input,
    schema: input.jsonSchema,
    handlers: tool,
    fingerprint: hashOf([name, effect, input.fingerprint]),
    signing: defaultSigning(tool),
    timeoutMs: timeout,
    pollForMs: pollFor,
    landsWithinMs: recovery?.settle ?? 120_000,
    resendWithinMs: recovery?.resendWithin,
  };
}

export function compileCatalog(definitions: ToolDefinition[]): Catalog {
  const tools = definitions.map(compileTool);
  const twice = repeated(tools.map(({ name }) => name));
  if (twice) throw mistake(`Tool "${twice}"`, 'name', 'two tools have this name');
  const catalog = new Map(tools.map((tool) => [tool.name, tool]));
  for (const { name, handlers } of tools) {
    const { undo } = handlers;
    if (undo && (catalog.get(undo.tool)?.effect ?? 'read') === 'read')
      throw mistake(`Tool "${name}"`, 'undo.tool', `there is no write or destructive tool "${excerpt(undo.tool)}"`);
  }
  return catalog;
}

/** The tools that a list of names and globs picks out. A pattern that picks none is a mistake. */
export function selectTools(catalog: Catalog, patterns: string[], owner: string, field: string): Tool[] {
  const tools = [...catalog.values()];
  const matchers = patterns.map((pattern) => {
    const matcher = globMatcher(pattern);
    if (pattern === '*' || tools.some(({ name }) => matcher.test(name))) return matcher;
    throw mistake(owner, field, `"${excerpt(pattern)}" matches no tool`);
  });
  return tools.filter(({ name }) => matchers.some((matcher) => matcher.test(name)));
}

export function hasScopes(tool: Tool, scopes: string[]): boolean {
  return tool.scopes.every((scope) => scopes.includes(scope));
}
