import { defineAgent, defineTool, outcome, z } from 'countersign';
import { scriptedModel } from 'countersign/testing';
import { describe, expect, test } from 'vitest';
import { puppet, statuses, told } from '../support/desk.js';
import { sharedStack } from '../support/stack.js';

const { stack, client, temporal, start, requestOf } = await sharedStack();

const read = (name, description, run = () => name) =>
  defineTool({ name, description, effect: 'read', input: z.object({ n: z.int().default(0) }), run });
const numbered = Array.from({ length: 4000 }, (_, index) => `line ${index} 😀`).join('\n');
const tools = [
  ...['north', 'south', 'east', 'west', 'central'].map((region) =>
    read(`weather_${region}`, `Weather forecast for the ${region}.`),
  ),
  read('exchange_rate', 'The exchange rate of a currency.'),
  read('search_invoices', 'Search open invoices.', () => outcome.empty()),
  read('search_archive', 'Search archived invoices.'),
  read('ledger_page', 'A page of the journal.', ({ n }) => `${n}`.padEnd(5000, '.')),
  read('statement', 'The bank statement.', () => numbered),
  defineTool({
    name: 'book',
    description: 'Book an entry.',
    effect: 'write',
    input: z.object({ n: z.int() }),
    businessKey: ({ n }) => `entry:${n}`,
    run: () => outcome.ok(),
  }),
];

const prompts = [];
const recording = (model) => ({
  ...model,
  doGenerate: (options) => prompts.push(options) && model.doGenerate(options),
});
const STEPS = 200;
const seen = [];
const marathon = scriptedModel(({ results, notes }) => {
  const n = (results.at(-1)?.args.n ?? 0) + 1;
  seen.push({ n, turns: results.length, summary: notes[0] });
  return n > STEPS ? 'Done.' : { tool: n % 50 === 1 ? 'book' : 'ledger_page', args: { n } };
});
const pager = scriptedModel(({ results, offered }) => {
  const last = results.at(-1);
  if (!last) return { tool: 'statement' };
  if (last.more && offered.includes(last.more.tool)) return last.more;
  return JSON.parse(results.map(({ excerpt }) => excerpt).join('')).data;
});
const circling = scriptedModel(({ results }) => ({
  tool: 'ledger_page',
  args: { n: ((results.at(-1)?.args.n ?? 0) + 1) % 3 },
}));
const agents = [
  defineAgent({ name: 'circling', instructions: '', model: circling, tools: ['ledger_page'], contextTokens: 4000 }),
  puppet(),
  puppet({ name: 'pinning', pinned: ['exchange_rate'], maxTools: 3 }),
  puppet({ name: 'steady', model: recording(puppet().model) }),
  defineAgent({ name: 'pager', instructions: '', model: pager }),
  defineAgent({
    name: 'marathon',
    instructions: '',
    model: marathon,
    tools: ['book', 'ledger_page'],
    budget: { steps: 500, tokens: 1e9 },
    contextTokens: 30_000,
  }),
];
await stack.startWorker({ tools, agents });

const run = async (agent, goal, ...steps) => client.result(await start(agent, { goal, input: { steps } }));
const find = (query) => ({ tool: 'find_tools', args: { query } });

describe.concurrent('a catalog that does not fit', () => {
  test('find_tools brings the tool that was missed, and a stale call is told how to go on', async () => {
    const [rate, weather] = [{ tool: 'exchange_rate' }, { tool: 'weather_north' }];
    const result = await run(
      'puppet',
      'Weather forecast for the north.',
      weather,
      rate,
      find('exchange rate'),
      rate,
      weather,
    );
    expect(statuses(result)).toEqual(['ok', 'not_offered', 'ok', 'ok', 'not_offered']);
    expect(told(result).results[4].message).toMatch(/Call find_tools/);
  });

  test('at most five tools are offered, or fewer with maxTools, pinned ones first', async () => {
    const { offered } = told(await run('puppet', 'Weather forecast.'));
    expect([offered.length, offered.at(-1)]).toEqual([5, 'find_tools']);
    expect(told(await run('pinning', 'Weather in the north.')).offered).toEqual([
      'exchange_rate',
      'weather_north',
      'find_tools',
    ]);
  });

  test('a goal and a search that match nothing leave a way on', async () => {
    const { offered, results } = told(await run('puppet', 'Zzz.', find('qqq')));
    expect(offered).toEqual(['find_tools']);
    expect(results).toMatchObject([{ status: 'empty', message: expect.stringContaining('exchange_rate') }]);
  });

  test('an empty result brings alternatives', async () => {
    expect(told(await run('puppet', 'Open items.')).offered).not.toContain('search_archive');
    expect(told(await run('puppet', 'Open items.', { tool: 'search_invoices' })).offered).toContain('search_archive');
  });

  test('over 20 steps on one topic, each prompt starts with the last one, byte for byte', async () => {
    await run(
      'steady',
      'Weather forecast for the north.',
      ...Array.from({ length: 20 }, (_, n) => ({ tool: 'weather_north', args: { n } })),
    );
    const sent = prompts.map(({ tools: offered, prompt }) => JSON.stringify([offered, ...prompt]).slice(0, -1));
    expect(sent).toHaveLength(21);
    for (const [index, text] of sent.slice(1).entries()) expect(text.startsWith(sent[index])).toBe(true);
  });
});

describe.concurrent('a long task', () => {
  test('a long result is stored whole, and the model reads it a page at a time', async () => {
    expect((await run('pager', 'Read the bank statement.')).output).toBe(numbered);
  });

  test('a cycle that is longer than the context still goes to a person in its third round', async () => {
    const task = await start('circling');
    expect((await requestOf(task)).kind).toBe('loop');
    expect((await client.status(task)).usage.steps).toBe(7);
  });

  test('200 steps of 5 KB continue as new with linear history, and compaction keeps every effect in view', {
    timeout: 240_000,
  }, async () => {
    const result = await run('marathon', 'Go through the journal.');
    expect(result).toMatchObject({ status: 'completed', usage: { steps: STEPS + 1 } });
    expect(result.effects.map(({ businessKey }) => businessKey)).toEqual([
      'entry:1',
      'entry:51',
      'entry:101',
      'entry:151',
    ]);
    expect(seen.at(-1).summary).toMatch(/entry:1\).*entry:51\).*entry:101\).*entry:151\)/s);
    expect(Math.max(...seen.map(({ turns }) => turns))).toBeLessThan(20);

    const latest = await temporal.workflow.getHandle(result.taskId).describe();
    const first = await temporal.workflow
      .getHandle(result.taskId, latest.raw.workflowExecutionInfo.firstRunId)
      .describe();
    expect(first.status.name).toBe('CONTINUED_AS_NEW');
    expect((first.historySize + latest.historySize) / STEPS).toBeLessThan(5000);
  });
});
