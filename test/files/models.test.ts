import { expect, test } from 'vitest';
import { ask } from '../../models/ask.js';
import { checkFile } from '../../protocol/files.js';
import { exchange, models, replyOf, requests, turnOf } from '../models/provider-server.js';
import { pdf, png } from './samples.js';

const given = [pdf('invoice.pdf', { padding: 100_000 }), { name: 'order.csv', data: 'PO-7;Müller' }, png()];
const checked = await Promise.all(given.map(checkFile));
const [invoice, order, scan] = checked.map(({ data, ...file }) => ({ ...file, tokens: 2000 }));
const contents = new Map(checked.map(({ sha256, data }) => [sha256, data]));
const tools = [{ name: 'read', description: 'Read.', schema: { type: 'object', properties: {} } }];

test.each(Object.entries(models))("%s is sent a task's files and a call's, in its own form", async (_, model) => {
  const question = { files: [invoice, order], contents, tools };
  const turn = turnOf(await replyOf(model, question, { calls: [{ name: 'read', input: '{}' }] }));
  await replyOf(model, { ...question, turns: [{ ...turn, files: [scan] }] });
  const sent = JSON.stringify(requests.at(-1));
  expect(sent).toMatch(/("media_type":"|data:)application\/pdf/);
  expect(sent).toMatch(/("media_type":"|data:)image\/png/);
  for (const part of [given[0].data.toString('base64'), given[2].data.toString('base64'), 'PO-7;Müller'])
    expect(sent.includes(part)).toBe(true);
});

test('where a server reports no usage, a file counts by its estimate and not by its base64', async () => {
  const { usage } = await exchange(
    models.compatible,
    { files: [invoice], contents },
    { text: 'Ok.', withoutUsage: true },
  );
  expect(Math.floor(usage.inputTokens / 1000)).toBe(2);
});

test('a model of specification v4 gets tagged data', async () => {
  let part;
  const doGenerate = async ({ prompt }) => {
    part = prompt[0].content.at(-1);
    return { content: [], finishReason: { unified: 'stop' }, warnings: [] };
  };
  const question = { instructions: '', opening: 'Pay.', files: [scan], contents, turns: [], tools: [] };
  await ask(
    { specificationVersion: 'v4', provider: 'p', modelId: 'm', doGenerate },
    { ...question, signal: new AbortController().signal },
  );
  expect(part.data).toEqual({ type: 'data', data: given[2].data.toString('base64') });
});
