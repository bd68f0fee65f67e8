import type { LanguageModelV3GenerateResult, LanguageModelV3ToolCall } from '@ai-sdk/provider';
import { isObject } from '../protocol/json.js';
import { limits } from '../protocol/limits.js';
import { clip, excerpt } from '../protocol/text.js';
import { BadArguments, checkStructure, parseExactly } from './arguments.js';
import { OWN_ID, wireName } from './names.js';
import type { OfferedTool } from './offer.js';
import { type StoredPart, toolsCalledIn } from './transcript.js';
import type { PastTurn, ProposedCall, Reply } from './types.js';

// What a server leaves in a reply's text when it does not parse the model's own markup.

const THOUGHT = /<(think|thinking|thought|seed:think)>(?:(?!<\1>)[\s\S])*?<\/\1>\s*/gi;
/** Many chat templates open the block themselves, in the prompt. */
const UNOPENED = /^[\s\S]*(?<!`)(?:<\/(?:think|thinking|seed:think)>|\[\/THINK\])\s*/i;
const UNCLOSED = /^[ \t]*(?:<(?:think|thinking|thought|seed:think)>|\[THINK\])[\s\S]*/im;

function withoutThoughts(text: string): string {
  return text.replace(THOUGHT, '').replace(UNOPENED, '').replace(UNCLOSED, '');
}

const MARKUP = new RegExp(
  [
    // Hermes, Qwen, GLM, MiniMax, Seed, Claude, Llama and Gemma.
    String.raw`<\|?(?:\w+:)?(?:tool_?calls?|tool_use|function_calls?|start_function_call)\|?>`,
    String.raw`<function=|<invoke name=|<\|python_(?:tag|start)\|>|\x60{3}tool_(?:code|call)`,
    // Mistral, Kimi, DeepSeek and gpt-oss.
    String.raw`\[TOOL_CALLS\]|<[|｜]tool[_▁]calls?[_▁]|<｜DSML｜|to=functions\.`,
  ].join('|'),
  'gi',
);
/** A call with no tag, as JSON with its name first or last, or as Python on a line of its own. Each yields the name. */
const BARE_CALLS = [
  /"name":\s*"(?:functions\.)?([\w-]+)",\s*"(?:arguments|parameters|input)":/g,
  /"(?:arguments|parameters)":\s*\{[^\n]{0,1000}?\},\s*"name":\s*"([\w-]+)"/g,
  /^[ \t]*\[?(?:functions\.)?([\w-]+)\((?:\w+=.*|\{.*)?\)\]?[ \t]*$/gm,
];
const NAME_WITHIN = 200;

/** Whether the text holds a call. An answer may still mention a tag in the middle of a sentence. */
function holdsCall(text: string, toolNames: string[]): boolean {
  const named = BARE_CALLS.flatMap((form) => [...text.matchAll(form)]);
  if (named.some(([, name = '']) => toolNames.includes(name))) return true;
  return [...text.matchAll(MARKUP)].some(({ index, 0: tag }) => {
    const after = text.slice(index + tag.length, index + NAME_WITHIN);
    const opensLine = /(^|\n)[ \t]*$/.test(text.slice(Math.max(0, index - NAME_WITHIN), index));
    return opensLine || /^\s*([[{<]|$)/.test(after) || toolNames.some((name) => after.includes(name));
  });
}

const MAX_NAME_CHARS = 128;

const UNFINISHED = {
  cut_off: 'The reply hit the token limit, so this call did not run. Send it again in a shorter reply.',
  refused: 'The provider stopped the reply, so this call did not run.',
};

// The packages pass on a reason that they do not know as `other`: Bedrock's or Gemini's behind a gateway, for one.
const BROKEN = /error|abort|cancel|malformed|timeout|insufficient_system_resource|unexpected_tool_call/i;
const CUT_OFF = /length|max.*tokens|limit|context|truncat|incomplete|repetition|pause_turn/i;
const REFUSED = /filter|guardrail|safety|refusal|recitation|prohibited|blocklist|spii|sensitive/i;

export function endingOf({ finishReason }: LanguageModelV3GenerateResult): Reply['ending'] | 'broken' {
  const { unified, raw = '' } = finishReason;
  if (unified === 'error' || BROKEN.test(raw)) return 'broken';
  if (unified === 'length' || CUT_OFF.test(raw)) return 'cut_off';
  return unified === 'content-filter' || REFUSED.test(raw) ? 'refused' : 'done';
}

/** The specification asks for text, and some packages hand on the object that they got. */
const argumentsOf = ({ input }: LanguageModelV3ToolCall): string =>
  typeof input === 'string' ? input : input == null ? '' : JSON.stringify(input);

export function readReply(
  result: LanguageModelV3GenerateResult,
  ending: Reply['ending'],
  offered: OfferedTool[],
  turns: PastTurn[],
): Pick<Reply, 'text' | 'strayCall' | 'calls'> & { parts: StoredPart[] } {
  const lastCall = result.content.findLast((part) => part.type === 'tool-call');
  const parts: StoredPart[] = [];
  const calls: ProposedCall[] = [];
  for (const part of result.content) {
    const metadata = part.providerMetadata ? { metadata: JSON.stringify(part.providerMetadata) } : {};
    if (part.type === 'reasoning' || (part.type === 'text' && part.text.trim())) {
      parts.push({ type: part.type, text: part.text.toWellFormed(), ...metadata });
    } else if (part.type === 'tool-call' && !part.providerExecuted) {
      // Some servers close cut-off JSON themselves, so the last call is suspect even if it parses.
      const wasFinished = ending === 'cut_off' && part !== lastCall && Boolean(argumentsOf(part).trim());
      const tool = catalogName(part.toolName, offered, turns);
      const offer = offered.find(({ name }) => name === tool);
      const { call, input } = readCall(tool, part, offer, ending === 'done' || wasFinished ? undefined : ending);
      calls.push(call);
      parts.push({
        type: 'call',
        id: OWN_ID.test(part.toolCallId ?? '') ? part.toolCallId : '',
        tool,
        input,
        ...metadata,
      });
    }
  }
  const text = withoutThoughts(parts.map((part) => (part.type === 'text' ? part.text : '')).join(''));
  const strayCall =
    !lastCall &&
    holdsCall(
      text,
      offered.map(({ wire }) => wire.name),
    );
  // The text before a call that the server failed to pass on is no answer.
  const { unified, raw } = result.finishReason;
  const lostCall = (unified === 'tool-calls' || raw === 'tool_use') && !lastCall;
  return { text: lostCall || strayCall ? '' : text, strayCall, calls, parts };
}

function catalogName(said: string, offered: OfferedTool[], turns: PastTurn[]): string {
  const current = offered.find(({ wire }) => wire.name === said)?.name;
  return (
    current ??
    [...new Set(toolsCalledIn(turns))].find((name) => wireName(name) === said) ??
    excerpt(said, MAX_NAME_CHARS)
  );
}

/** `input` is what later prompts show. Providers refuse a history whose arguments are not a JSON object. */
function readCall(
  tool: string,
  part: LanguageModelV3ToolCall,
  offer: OfferedTool | undefined,
  unfinished: keyof typeof UNFINISHED | undefined,
): { call: ProposedCall; input: string } {
  const text = argumentsOf(part);
  const rawArguments = clip(text, limits.argumentBytes).toWellFormed();
  if (unfinished) return { call: { tool, rawArguments, problem: UNFINISHED[unfinished] }, input: '{}' };
  try {
    const wire = text.trim() ? parseExactly(text) : {};
    const args = offer ? offer.decode(wire) : wire;
    checkStructure(args);
    const input = isObject(wire) ? JSON.stringify(wire) : '{}';
    return { call: { tool, rawArguments, args }, input };
  } catch (error) {
    if (!(error instanceof BadArguments)) throw error;
    return { call: { tool, rawArguments, problem: error.message }, input: '{}' };
  }
}
