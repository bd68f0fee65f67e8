import type { LanguageModelV3CallOptions, LanguageModelV3Content, LanguageModelV3Prompt } from '@ai-sdk/provider';
import type { LanguageModel } from '../models/types.js';
import { COMPACTED_HEADING, FILE_HEADING, INPUT_HEADING } from '../protocol/built-ins.js';
import type { CallResult } from '../protocol/task.js';

export interface ScriptedCall {
  tool: string;
  /** A string is sent as it is, so a test can send broken JSON. Default `{}`. */
  args?: unknown;
}

/** An answer that ends the task, a call, or several calls. */
export type ScriptedStep = string | ScriptedCall | ScriptedCall[];

/** What a model would read on one turn. */
export interface ScriptedTurn {
  goal: string;
  input: unknown;
  /** The files that the task began with, and then those that its calls returned. A text is in UTF-8. */
  files: { name: string; type: string; data: Buffer }[];
  /** 1 on the first turn. Compacted turns are not counted. */
  step: number;
  offered: string[];
  results: (CallResult & { tool: string; args: unknown })[];
  /** What the model was told between turns, such as an operator's guidance. */
  notes: string[];
}

function turnOf(prompt: LanguageModelV3Prompt, offered: string[]): ScriptedTurn {
  const parts = prompt.flatMap(({ role, content }) => (role === 'user' ? content : []));
  const [opening = '', ...texts] = parts.map((part) => (part.type === 'text' ? part.text : undefined));
  const notes = texts.flatMap((text) => (text === undefined || text.startsWith(FILE_HEADING) ? [] : text));
  const files = texts.flatMap((text, index) => {
    if (!text?.startsWith(FILE_HEADING)) return [];
    const [heading = ''] = text.split('\n', 1);
    const next = parts[index + 2];
    const data =
      next?.type === 'file' ? Buffer.from(String(next.data), 'base64') : Buffer.from(text.slice(heading.length + 1));
    return { ...JSON.parse(heading.slice(FILE_HEADING.length)), data };
  });
  const [task = '', compacted] = opening.split(COMPACTED_HEADING);
  const inputAt = task.lastIndexOf(INPUT_HEADING);
  const [inputLine] = task.slice(inputAt + INPUT_HEADING.length).split('\n');

  const replies = prompt.flatMap((message) => (message.role === 'assistant' ? [message.content] : []));
  const args = new Map(
    replies.flat().flatMap((part) => (part.type === 'tool-call' ? [[part.toolCallId, part.input]] : [])),
  );
  const results = prompt
    .flatMap((message) => (message.role === 'tool' ? message.content : []))
    .flatMap((part) =>
      part.type === 'tool-result' && 'value' in part.output
        ? { ...JSON.parse(String(part.output.value)), tool: part.toolName, args: args.get(part.toolCallId) }
        : [],
    );
  return {
    goal: inputAt < 0 ? task : task.slice(0, inputAt),
    input: inputAt < 0 ? undefined : JSON.parse(inputLine ?? ''),
    files,
    step: replies.length + 1,
    offered,
    results,
    notes: compacted ? [compacted, ...notes] : notes,
  };
}

function contentOf(step: ScriptedStep): LanguageModelV3Content[] {
  if (typeof step === 'string') return [{ type: 'text', text: step }];
  return [step].flat().map(({ tool, args = {} }, index) => ({
    type: 'tool-call',
    toolCallId: `call_${index}`,
    toolName: tool,
    input: typeof args === 'string' ? args : JSON.stringify(args),
  }));
}

/**
 * A stand-in for a model: a list of steps whose last one repeats, or a function of the turn. It keeps no state, so it
 * serves any number of tasks and survives a restart.
 */
export function scriptedModel(
  script: ScriptedStep[] | ((turn: ScriptedTurn) => ScriptedStep | Promise<ScriptedStep>),
): LanguageModel {
  return {
    specificationVersion: 'v3',
    provider: 'countersign.testing',
    modelId: 'scripted',
    async doGenerate({ prompt, tools = [] }: LanguageModelV3CallOptions) {
      const turn = turnOf(
        prompt,
        tools.map(({ name }) => name),
      );
      const step = Array.isArray(script) ? (script[turn.step - 1] ?? script.at(-1) ?? '') : await script(turn);
      const finishReason = { unified: typeof step === 'string' ? 'stop' : 'tool-calls', raw: undefined };
      return { content: contentOf(step), finishReason, usage: { inputTokens: {}, outputTokens: {} }, warnings: [] };
    },
  };
}
