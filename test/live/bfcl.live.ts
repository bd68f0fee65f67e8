import { appendFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Ajv } from 'ajv';
import pMap from 'p-map';
import { expect, test } from 'vitest';
import { ask } from '../../models/ask.js';
import { dialectOf } from '../../models/dialects.js';
import { offer } from '../../models/offer.js';
import type { ToolSpec } from '../../models/types.js';
import { llama, model, setting } from './server.js';

const QUERIES = 200;
const GROUP = 4;
const MAX_TOKENS = 96;
const INSTRUCTIONS = 'Answer the request by calling one tool.';

interface Case {
  id: string;
  query: string;
  expected: string;
  tools: ToolSpec[];
}

/** `calls` is absent when the model began a call that could not be read. */
interface Answer {
  cutOff: boolean;
  calls?: { tool: string; args: unknown }[];
  raw: unknown;
}

const rows = (file: string) =>
  readFileSync(join(setting('BFCL_DIR'), file), 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

/** Short single-call queries. A group is offered all its members' tools, so a CPU reads each tool only once. */
function groups(): Case[][] {
  const tools = new Map<string, ToolSpec>(
    rows('tools.jsonl')
      .filter((tool) => JSON.stringify(tool).length < 600)
      .map(({ name, description, parameters }) => [name, { name, description, schema: parameters }]),
  );
  const queries = rows('queries.jsonl')
    .filter((row) => row.sameDefinition && row.calls.length === 1 && row.query.length < 250)
    .map(({ id, query, expected: [expected] }) => ({ id, query, expected }))
    .filter(({ expected }) => tools.has(expected));
  return Array.from({ length: QUERIES / GROUP }, (_, index) => {
    const group = queries.slice(index * GROUP, (index + 1) * GROUP);
    const offered = [...new Set(group.map(({ expected }) => tools.get(expected) as ToolSpec))];
    return group.map((query) => ({ ...query, tools: offered }));
  });
}

async function withGrammar({ query, tools }: Case): Promise<Answer> {
  const reply = await ask(model, {
    instructions: INSTRUCTIONS,
    opening: query,
    turns: [],
    tools,
    maxOutputTokens: MAX_TOKENS,
    providerOptions: { openaiCompatible: { temperature: 0 } },
    signal: new AbortController().signal,
  });
  if (reply.kind === 'fault') {
    // The server answers 500 when it cannot read its own model's call.
    if (/failed to parse/i.test(reply.message)) return { cutOff: false, raw: reply };
    throw new Error(reply.message);
  }
  const calls = reply.calls.flatMap((call) => ('args' in call ? [call] : []));
  const unreadable = calls.length < reply.calls.length || reply.text.includes('<tool_call>');
  return { cutOff: reply.ending === 'cut_off', calls: unreadable ? undefined : calls, raw: reply.content };
}

/** The same prompt, token for token, through the endpoint that applies no grammar. */
async function withoutGrammar({ query, tools }: Case): Promise<Answer> {
  const offered = offer(tools, dialectOf(model));
  const { prompt } = await llama('/apply-template', {
    messages: [
      { role: 'system', content: INSTRUCTIONS },
      { role: 'user', content: query },
    ],
    tools: offered.map(({ wire: { name, description, inputSchema } }) => ({
      type: 'function',
      function: { name, description, parameters: inputSchema },
    })),
  });
  const { content, stop_type } = await llama('/completion', { prompt, temperature: 0, n_predict: MAX_TOKENS });
  const answer = { cutOff: stop_type === 'limit', raw: content };
  try {
    const calls = [...content.matchAll(/<tool_call>(.*?)(?:<\/tool_call>|$)/gs)]
      .flatMap(([, json]) => JSON.parse(json))
      .map((call) => ({
        tool: offered.find(({ wire }) => wire.name === call.name)?.name ?? call.name,
        args: call.arguments,
      }));
    return { ...answer, calls };
  } catch {
    return answer;
  }
}

const ajv = new Ajv({ strict: false, allErrors: true, validateFormats: false });

function findings({ tools, expected }: Case, { cutOff, calls }: Answer): string[] {
  if (cutOff) return ['cut off'];
  if (!calls) return ['syntax error'];
  if (calls.length === 0) return ['no call'];
  const found = new Set(['readable call']);
  for (const { tool, args } of calls) {
    const schema = tools.find(({ name }) => name === tool)?.schema;
    if (!schema) found.add('unknown tool');
    else if (!ajv.validate({ additionalProperties: false, ...schema }, args)) {
      found.add('schema violation');
      for (const { keyword } of ajv.errors ?? []) found.add(`violates ${keyword}`);
    }
  }
  if (calls.every(({ tool }) => tool === expected)) {
    found.add('right tool');
    if (!found.has('schema violation')) found.add('right tool, valid arguments');
  }
  return [...found];
}

test('under the grammar, no finished call has a syntax, type or enum error', async () => {
  const all = groups();
  expect(all.flat()).toHaveLength(QUERIES);
  const counts: Record<string, { with: number; without: number }> = {};
  const { total_slots } = await llama('/props');

  await pMap(
    all,
    async (group) => {
      for (const item of group) {
        const answers = { with: await withGrammar(item), without: await withoutGrammar(item) };
        for (const arm of ['with', 'without'] as const) {
          for (const finding of findings(item, answers[arm])) {
            counts[finding] ??= { with: 0, without: 0 };
            counts[finding][arm]++;
          }
        }
        if (process.env.BFCL_LOG) appendFileSync(process.env.BFCL_LOG, `${JSON.stringify({ ...item, ...answers })}\n`);
      }
    },
    { concurrency: total_slots },
  );

  console.table(counts);
  expect(counts['readable call']?.with).toBeGreaterThan(0);
  for (const error of ['syntax error', 'unknown tool', 'violates type', 'violates enum', 'violates required']) {
    expect(counts[error]?.with ?? 0, error).toBe(0);
  }
});
