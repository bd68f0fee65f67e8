import { randomUUID } from 'node:crypto';
import { defineAgent, defineTool, z } from 'countersign';
import { scriptedModel } from 'countersign/testing';
import { afterAll, expect, test } from 'vitest';
import { Learner } from '../../engine/turns/learning.js';
import { limits } from '../../protocol/limits.js';
import { openDatabase } from '../../store/database.js';
import { prune } from '../../store/pruning.js';
import { saveUses } from '../../store/retrieval.js';
import { createRetriever } from '../../tool-registry/retrieval/retriever.js';
import { sharedStack } from '../support/stack.js';
import { backOffice, namesOf, topicEmbedder } from './catalog.js';

const { stack, client, start, rows } = await sharedStack();
const { sql, close } = openDatabase(stack.databaseUrl);
afterAll(close);

/** A worker's part in learning, for a tenant of its own, with rows in place of running tasks. */
async function learning({ tenant = randomUUID(), embedder = undefined } = {}) {
  const retriever = await createRetriever(backOffice, { embedder });
  const learner = new Learner(sql, retriever, embedder);
  return {
    tenant,
    search: async (query) => {
      const history = await learner.historyFor({ id: 'none', tenant }, 1);
      return namesOf(await retriever.search(query, { limit: 4, history }));
    },
    /** Each turn is a list of calls, and a call is `[tool, status, query]`. */
    async ran(goal, ...turns) {
      const id = randomUUID();
      await rows(
        `insert into tasks (id, tenant, subject, scopes, granted_at, agent, goal, input, fingerprint, state)
         values ($1, $2, '', '[]', now(), '', $3, 'null', '', 'completed')`,
        ...[id, tenant, JSON.stringify(goal)],
      );
      await learner.historyFor({ id, tenant }, 1);
      for (const [at, calls] of turns.entries()) {
        await rows(
          `insert into turns (task_id, step, content, offered, call_keys, concluding) values ($1, $2, '[]', '[]', '[]', false)`,
          ...[id, at + 1],
        );
        for (const [position, [tool, status = 'ok', query]] of calls.entries()) {
          await rows(
            `insert into calls (key, task_id, step, position, tool, label, mutating, dispatched, looping, args, args_hash, status)
             values (gen_random_uuid(), $1, $2, $3, $4, '', false, true, false, $5, '', $6)`,
            ...[id, at + 1, position, tool, JSON.stringify({ query }), status],
          );
        }
      }
      await rows(`update tasks set ended_at = now() - interval '2 days' where id = $1`, id);
      return id;
    },
    remembered: async () =>
      (await rows('select tool, text from tool_uses where tenant = $1 order by id', tenant)).map(Object.values),
  };
}

const find = (query) => ['find_tools', 'ok', query];

test('remembers the goal and the search behind each successful call, once a task', async () => {
  const { ran, search, remembered } = await learning();
  await ran(
    'alpha \0',
    [['get_customer'], ['get_invoice', 'failed'], ['list_tickets', 'empty'], ['read_result']],
    [find('vendor beta'), find('weather gamma'), ['get_customer']],
    [['get_vendor', 'ok', 'an argument'], ['get_forecast']],
  );
  expect(await search('gamma')).toEqual(['get_forecast']);
  expect(await remembered()).toEqual([
    ['get_customer', 'alpha \0'],
    ['get_vendor', 'alpha \0'],
    ['get_vendor', 'vendor beta'],
    ['get_forecast', 'alpha \0'],
    ['get_forecast', 'weather gamma'],
  ]);
});

test("every worker sees a tenant's use, learned once, and no other tenant does", async () => {
  const first = await learning();
  const [second, stranger] = [await learning({ tenant: first.tenant }), await learning()];
  expect(await second.search('xylophone')).toEqual([]);
  await first.ran('xylophone', [['get_vendor']]);
  expect(await stranger.search('xylophone')).toEqual([]);
  await Promise.all([first.search(''), second.search('')]);
  const found = await Promise.all([first, second, stranger].map(({ search }) => search('xylophone')));
  expect(found).toEqual([['get_vendor'], ['get_vendor'], []]);
  expect(await first.remembered()).toHaveLength(1);
});

test("keeps only a tool's latest uses", async () => {
  const { tenant, ran, search, remembered } = await learning();
  const taskId = await ran('xylophone', [['get_vendor'], ['get_customer']]);
  expect(await search('xylophone')).toEqual(['get_customer', 'get_vendor']);
  await saveUses(
    sql,
    tenant,
    '',
    Array(limits.usesPerTool).fill({ taskId, step: 1, tool: 'get_vendor', text: 'tuba' }),
  );
  expect(await search('xylophone')).toEqual(['get_customer']);
  expect(await remembered()).toHaveLength(limits.usesPerTool + 1);
});

test('prune drops it from the rows and from a running worker, and nothing brings it back', async () => {
  const { tenant, ran, search, remembered } = await learning();
  await ran('xylophone', [['get_vendor']]);
  expect(await search('xylophone')).toEqual(['get_vendor']);
  const taskId = await ran('tuba', [['get_vendor']]);
  await prune(sql, 24 * 3600_000);
  // As by a worker that took the task just before.
  await saveUses(sql, tenant, '', [{ taskId, step: 1, tool: 'get_vendor', text: 'tuba' }]);
  expect([await search('xylophone tuba'), await remembered()]).toEqual([[], []]);
});

test('a use counts by its words alone under another embedder, or if the embedder was down', async () => {
  const embedder = topicEmbedder();
  const { tenant, ran, search } = await learning({ embedder });
  await ran('weather', [['get_vendor']]);
  expect(await search('umbrella')).toContain('get_vendor');
  const upgraded = await learning({ tenant, embedder: topicEmbedder('another') });
  expect(await upgraded.search('umbrella')).not.toContain('get_vendor');
  expect(await upgraded.search('weather')).toContain('get_vendor');

  await ran('xylophone', [['get_customer']]);
  embedder.behaviour = () => Promise.reject(new Error('connection refused'));
  expect(await search('xylophone')).toEqual(['get_customer']);
});

test('a worker learns only when told to, and find_tools says what it withholds', async () => {
  const tools = backOffice.map(({ name, description, effect }) =>
    defineTool({
      name,
      description,
      effect,
      input: z.object({}),
      run: () => 'done',
      ...(effect !== 'read' && { repeatable: true }),
    }),
  );
  const steps = ['archive this ticket', 'delete_customer_account', 'vendor'].map((query) => ({
    tool: 'find_tools',
    args: { query },
  }));
  steps.push({ tool: 'get_vendor', args: {} });
  const model = scriptedModel(({ goal, offered, results }) =>
    goal.endsWith('?') ? offered.join() : (steps[results.length] ?? JSON.stringify(results)),
  );
  const config = { tools, agents: [defineAgent({ name: 'clerk', instructions: '', model })] };
  const run = async (goal, caller = {}) => (await client.result(await start('clerk', { goal, caller }))).output;

  const forgetful = await stack.startWorker(config);
  const [archiving, byName] = JSON.parse(await run('Tuba.'));
  expect(archiving.data.nowOffered).not.toContain('delete_customer_account');
  expect(archiving.message).toMatch(/^Withheld .*: delete_customer_account\./);
  expect(byName.data.nowOffered[0]).toBe('delete_customer_account');
  await forgetful.shutdown();

  await stack.startWorker({ ...config, retrieval: { learn: true } });
  await run('Xylophone.');
  expect(await run('Xylophone?')).toBe('get_vendor,find_tools');
  expect(await run('Xylophone?', { tenant: 'globex' })).toBe('find_tools');
  expect(await run('Tuba?')).toBe('find_tools');
});
