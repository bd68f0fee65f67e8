import { z } from 'zod';
import type { LanguageModel, ToolSpec } from '../models/types.js';
import { FINAL_ANSWER } from '../protocol/built-ins.js';
import { messageOf } from '../protocol/errors.js';
import { FILE_TYPES } from '../protocol/files.js';
import type { Json, JsonObject } from '../protocol/json.js';
import { limits } from '../protocol/limits.js';
import type { Usage } from '../protocol/task.js';
import { excerpt } from '../protocol/text.js';
import { type Catalog, selectTools } from '../tool-registry/catalog.js';
import { callback, checked, mistake, positiveDuration } from '../tool-registry/checking.js';
import { compileValue } from '../tool-registry/input/compile.js';
import type { AgentDefinition } from './define.js';

type CompiledValue = ReturnType<typeof compileValue>;

/** The tool through which an agent with an `output` schema ends. */
export interface FinalAnswer extends ToolSpec {
  parse(args: Json): ReturnType<CompiledValue['parse']>;
}

/** A checked agent, with its defaults filled in. */
export interface Agent {
  name: string;
  instructions: string;
  model: LanguageModel;
  tools: Catalog;
  pinned: string[];
  maxTools: number;
  budget: Usage;
  maxRepeats: number;
  contextTokens: number;
  fileTypes: string[];
  maxOutputTokens: number | undefined;
  providerOptions: Record<string, JsonObject> | undefined;
  input: CompiledValue | undefined;
  finalAnswer: FinalAnswer | undefined;
  verify: AgentDefinition['verify'];
  onFailure?: 'undo';
}

const count = z.int().min(1);
const schema = z.custom<z.ZodType>((value) => value instanceof z.ZodType, 'expected a zod schema').optional();

const shape = z.strictObject({
  name: z.string().regex(/^[\w.-]{1,64}$/, 'expected 1 to 64 letters, digits, underscores, dots or hyphens'),
  instructions: z.string(),
  model: z.custom<LanguageModel>(
    (model) => ['v3', 'v4'].includes((model as LanguageModel | undefined)?.specificationVersion ?? ''),
    'expected openAICompatible({ baseURL, model }) or a language model object of AI SDK 6 or 7',
  ),
  tools: z.array(z.string()).default(['*']),
  pinned: z.array(z.string()).default([]),
  maxTools: z.int().min(2).max(limits.toolsPerTurn).default(limits.toolsPerTurn),
  budget: z
    .strictObject({
      steps: count.default(50),
      tokens: count.default(1_000_000),
      time: positiveDuration.default(3_600_000),
    })
    .prefault({}),
  maxRepeats: count.default(2),
  contextTokens: count.default(100_000),
  fileTypes: z.array(z.enum(FILE_TYPES)).default(FILE_TYPES),
  maxOutputTokens: count.optional(),
  providerOptions: z.record(z.string(), z.record(z.string(), z.json())).optional(),
  input: schema,
  output: schema,
  verify: callback.optional(),
  onFailure: z.literal('undo').optional(),
});

function finalAnswerOf(output: CompiledValue): FinalAnswer {
  const spec = { name: FINAL_ANSWER, description: 'Give the final answer. This ends the task.' };
  if (output.jsonSchema.type === 'object') {
    return { ...spec, schema: output.jsonSchema, parse: (args) => output.parse(args, { coerce: true }) };
  }
  // Providers take only objects as arguments.
  const { $defs, $schema, ...value } = output.jsonSchema;
  return {
    ...spec,
    schema: { type: 'object', properties: { value }, required: ['value'], ...($defs ? { $defs } : {}) },
    parse: (args) => output.parse((args as JsonObject | null)?.value, { coerce: true }),
  };
}

export function compileAgent(definition: AgentDefinition, catalog: Catalog): Agent {
  const owner = `Agent "${excerpt(String(definition?.name))}"`;
  const { budget, output, ...agent } = checked(owner, shape, definition);
  const compiled = (field: string, value: z.ZodType): CompiledValue => {
    try {
      return compileValue(value);
    } catch (error) {
      throw mistake(owner, field, messageOf(error));
    }
  };
  const tools = new Map(selectTools(catalog, agent.tools, owner, 'tools').map((tool) => [tool.name, tool]));
  const pinned = selectTools(tools, agent.pinned, owner, 'pinned').map(({ name }) => name);
  if (tools.size > agent.maxTools && pinned.length > agent.maxTools - 2) {
    throw mistake(owner, 'pinned', `at most ${agent.maxTools - 2} fit beside find_tools and one tool that it finds`);
  }
  return {
    ...agent,
    tools,
    pinned,
    verify: definition.verify,
    maxOutputTokens: agent.maxOutputTokens,
    providerOptions: agent.providerOptions,
    budget: { steps: budget.steps, tokens: budget.tokens, workingMs: budget.time },
    input: agent.input && compiled('input', agent.input),
    finalAnswer: output && finalAnswerOf(compiled('output', output)),
  };
}
