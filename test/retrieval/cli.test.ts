import { expect, test } from 'vitest';
import { cli, folderWith } from '../support/cli.js';

const config = `
import { defineAgent, defineConfig, defineTool, z } from 'countersign';

const tool = (name, effect, description, more) =>
  defineTool({ name, effect, description, input: z.object({}), run() {}, ...more });
const model = { specificationVersion: 'v3', provider: 'anthropic.messages', modelId: 'unused' };
const embedder = { modelId: 'broken', provider: 'test', doEmbed: () => Promise.reject(new Error('it is down')) };

export default defineConfig({
  tools: [
    tool('get_invoice', 'read', 'Fetch a supplier invoice.', { input: z.object({ id: z.string(), tenant_id: z.string() }) }),
    tool('invoices.get', 'read', 'Fetches the invoice of a supplier.'),
    tool('pay_invoice', 'destructive', 'Pay a bill.', { scopes: ['pay'], repeatable: true }),
    tool('get_forecast', 'read', 'The weather.', { input: { type: 'object', properties: { near: { $ref: '#', description: 'A place' } } } }),
  ],
  agents: [defineAgent({ name: 'clerk', instructions: '', model, tools: ['get_*'] })],
  retrieval: process.env.EMBED ? { embedder } : {},
});`;

const lines = (...values) => values.map((value) => JSON.stringify(value)).join('\n');
const cwd = folderWith({ 'countersign.config.ts': config });
const tools = (...args) => cli(['tools', ...args], { cwd });
const found = async (...args) => (await tools('search', ...args, '--json')).json.map(({ name }) => name);

test.concurrent('list shows each tool with the agents that have it', async () => {
  const { json } = await tools('list', '--json');
  expect(json.map(({ agents }) => agents)).toEqual([['clerk'], [], [], ['clerk']]);
  expect(json[2]).toMatchObject({ name: 'pay_invoice', effect: 'destructive', scopes: ['pay'] });
});

test.concurrent('search gives scores and reasons, and says when the embedder is down', async () => {
  const { stdout, stderr } = await cli(['tools', 'search', 'pay', 'the', 'bill'], { cwd, env: { EMBED: '1' } });
  expect(stdout).toMatch(/1\.00 +pay_invoice +destructive +words: pay, bill/);
  expect(stderr).toContain('Searched by words only: embedder broken: it is down');
});

test.concurrent('search narrows to an agent or to scopes', async () => {
  expect(await found('pay the invoice', '--agent', 'clerk')).toEqual(['get_invoice']);
  expect(await found('pay the bill', '--scopes', 'read')).toEqual([]);
  expect(await tools('search', 'pay', '--agent', 'nobody')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('The config has: clerk'),
  });
});

test.concurrent('check reports each kind of finding, and fails only with --strict', async () => {
  const { code, json } = await tools('check', '--json');
  expect(code).toBe(0);
  expect(json).toMatchObject([
    { kind: 'confusable', tools: ['get_invoice', 'invoices.get'] },
    { kind: 'undescribed', tools: ['get_invoice'], message: 'Add a description to: id.' },
    { kind: 'provider', tools: ['get_forecast'] },
  ]);
  expect((await tools('check', '--strict')).code).toBe(1);
});

test.concurrent('eval needs only its two files', async () => {
  const cwd = folderWith({
    'tools.jsonl': lines({ name: 'car.rental', description: 'Rent a car' }, { name: 'taxi', description: 'A cab' }),
    'queries.jsonl': lines({ query: 'rent', expected: ['car.rental'] }, { query: 'ride', expected: ['taxi'] }),
  });
  const args = ['tools', 'eval', '--catalog', 'tools.jsonl', '--queries', 'queries.jsonl', '--json'];
  const [p50Ms, p99Ms] = [expect.any(Number), expect.any(Number)];
  expect((await cli(args, { cwd })).json).toEqual({
    recallAt1: 0.5,
    recallAt3: 0.5,
    recallAt4: 0.5,
    recallAt5: 0.5,
    p50Ms,
    p99Ms,
  });
  expect((await cli([...args, '--history', 'queries.jsonl'], { cwd })).json.recallAt1).toBe(1);
  expect((await cli([...args, '--embedder', 'any'], { cwd })).json.error.message).toContain('npm install');
});
