// What a server leaves in a reply's text when it does not parse the model's own markup.

const THOUGHT = /<(think|thinking|thought)>(?:(?!<\1>)[\s\S])*?<\/\1>\s*/g;
/** Many chat templates open the block themselves, in the prompt. */
const UNOPENED = /^[\s\S]*(?<!`)<\/think(?:ing)?>\s*/;
const UNCLOSED = /^[ \t]*<(?:think|thinking|thought)>[\s\S]*/m;

export function withoutThoughts(text: string): string {
  return text.replace(THOUGHT, '').replace(UNOPENED, '').replace(UNCLOSED, '');
}

const MARKUP = new RegExp(
  [
    // Hermes, Qwen, GLM, MiniMax, Seed, Claude, Llama and Gemma.
    String.raw`<\|?(?:\w+:)?(?:tool_?calls?|tool_use|function_calls?|start_function_call)\|?>`,
    String.raw`<function=|<invoke name=|<\|python_tag\|>|\x60{3}tool_(?:code|call)`,
    // Mistral, Kimi, DeepSeek and gpt-oss.
    String.raw`\[TOOL_CALLS\]|<[|｜]tool[_▁]calls?[_▁]|<｜DSML｜|to=functions\.`,
  ].join('|'),
  'gi',
);
const BARE_CALL =
  /^\s*(?:```\w*\s*)?(?:\[\s*)?\{\s*(?:"type":\s*"function",\s*)?"name":\s*"([^"]+)",\s*"(?:arguments|parameters)"/;
const NAME_WITHIN = 200;

/** Whether the text holds a call. An answer may still mention a tag in the middle of a sentence. */
export function holdsCall(text: string, toolNames: string[]): boolean {
  if (toolNames.includes(BARE_CALL.exec(text)?.[1] ?? '')) return true;
  return [...text.matchAll(MARKUP)].some(({ index, 0: tag }) => {
    const after = text.slice(index + tag.length, index + NAME_WITHIN);
    const opensLine = /(^|\n)[ \t]*$/.test(text.slice(Math.max(0, index - NAME_WITHIN), index));
    return opensLine || /^\s*([[{<]|$)/.test(after) || toolNames.some((name) => after.includes(name));
  });
}
