// What a server leaves in a reply's text when it does not parse the model's own markup.

const THOUGHT = /<(think|thinking|thought|seed:think)>(?:(?!<\1>)[\s\S])*?<\/\1>\s*/gi;
/** Many chat templates open the block themselves, in the prompt. */
const UNOPENED = /^[\s\S]*(?<!`)(?:<\/(?:think|thinking|seed:think)>|\[\/THINK\])\s*/i;
const UNCLOSED = /^[ \t]*(?:<(?:think|thinking|thought|seed:think)>|\[THINK\])[\s\S]*/im;

export function withoutThoughts(text: string): string {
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
export function holdsCall(text: string, toolNames: string[]): boolean {
  const named = BARE_CALLS.flatMap((form) => [...text.matchAll(form)]);
  if (named.some(([, name = '']) => toolNames.includes(name))) return true;
  return [...text.matchAll(MARKUP)].some(({ index, 0: tag }) => {
    const after = text.slice(index + tag.length, index + NAME_WITHIN);
    const opensLine = /(^|\n)[ \t]*$/.test(text.slice(Math.max(0, index - NAME_WITHIN), index));
    return opensLine || /^\s*([[{<]|$)/.test(after) || toolNames.some((name) => after.includes(name));
  });
}
