import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { readCatalog, readQueries } from '../../cli/tools/labelled-files.js';
import { limits } from '../../protocol/limits.js';
import { evaluate } from '../../tool-registry/retrieval/evaluate.js';
import { backOffice, topicEmbedder } from './catalog.js';

const folder = mkdtempSync(join(tmpdir(), 'countersign-'));
afterAll(() => rmSync(folder, { recursive: true }));

function saved(content) {
  const file = join(folder, 'saved.jsonl');
  writeFileSync(file, content);
  return file;
}

const queries = [
  { query: 'weather forecast', expected: ['get_forecast'] },
  { query: 'Weather forecast. Flag for review.', expected: ['get_forecast', 'flag_invoice'] },
  { query: 'umbrella', expected: ['get_forecast'] },
  { query: 'xylophone', expected: ['get_vendor'] },
];

test("averages the share of each query's tools that were found", async () => {
  expect(await evaluate(backOffice, queries)).toEqual({
    recallAt1: 1.5 / 4,
    recallAt3: 2 / 4,
    recallAt4: 2 / 4,
    recallAt5: 2 / 4,
    p50Ms: expect.any(Number),
    p99Ms: expect.any(Number),
  });
  expect(await evaluate(backOffice, queries, { embedder: topicEmbedder() })).toMatchObject({
    recallAt5: 3 / 4,
    embeddingP50Ms: expect.any(Number),
  });
});

test('learns from the latest past queries of each tool', async () => {
  const asked = [{ query: 'xylophone', expected: ['get_vendor'] }];
  const later = (length) => Array.from({ length }, () => ({ query: 'supplier', expected: ['get_vendor'] }));
  const recall = async (past) => (await evaluate(backOffice, asked, { past })).recallAt1;
  expect(await recall([...asked, ...later(limits.usesPerTool - 1)])).toBe(1);
  expect(await recall([...asked, ...later(limits.usesPerTool)])).toBe(0);
});

test('refuses to report lexical figures for an embedder that is down', async () => {
  const embedder = topicEmbedder();
  embedder.behaviour = () => Promise.reject(new Error('connection refused'));
  await expect(evaluate(backOffice, queries, { embedder })).rejects.toThrow(/hybrid search.*connection refused/);
});

const rental = '{"name":"car.rental","description":"Rent a café car"}';

test('reads a file with a byte order mark, Windows line ends and blank lines', async () => {
  expect(await readCatalog(saved(`\ufeff\r\n ${rental} \r\n\r\n`))).toEqual([
    { name: 'car.rental', description: 'Rent a café car', schema: {}, effect: 'read', examples: [] },
  ]);
});

test.each([
  [`${rental}\n\n{"name":`, 'saved.jsonl, line 3: not JSON'],
  [`[${rental}]`, 'one JSON object on each line'],
  [`${rental}\n${rental}`, 'line 2: "car.rental" is on an earlier line too'],
  ['{"name":"a"}', 'line 1: "description"'],
  [`{"name":"a","description":"","parameters":${'{"not":'.repeat(500)}{}${'}'.repeat(501)}`, 'nested more than 128'],
  ['\n', 'saved.jsonl is empty'],
  [Buffer.from(`\ufeff${rental}`, 'utf16le'), 'saved.jsonl as UTF-8'],
])('names what is wrong with catalog %#', async (content, message) => {
  await expect(readCatalog(saved(content))).rejects.toThrow(message);
});

test('refuses a list or a file by the name of its limit', async () => {
  const line = (list) => JSON.stringify({ name: 'a', description: '', examples: list, query: 'b', expected: list });
  const full = Array(limits.evalListItems).fill('get_vendor');
  for (const read of [readCatalog, (file) => readQueries(file, backOffice)]) {
    expect(await read(saved(line(full)))).toHaveLength(1);
    const overfull = saved(line(Array(limits.evalListItems + 1).fill(0)));
    await expect(read(overfull)).rejects.toThrow(/line 1: "\w+": over the limit of 1000 items\.$/);
    await expect(read(saved(Buffer.alloc(limits.evalFileBytes + 1)))).rejects.toThrow(`${limits.evalFileBytes} bytes`);
  }
  const wordy = JSON.stringify({ name: 'a', description: [...Array(limits.evalDistinctWords).keys()].join(' ') });
  await expect(readCatalog(saved(wordy))).rejects.toThrow(`${limits.evalDistinctWords} different words`);
});

test.each([
  ['{"query":"pay","expected":["pay_invoices"]}', 'line 1: the catalog has no tool "pay_invoices"'],
  ['{"query":"pay","expected":[]}', 'line 1: "expected"'],
  ['{"query":" ","expected":["pay_invoice"]}', 'line 1: "query"'],
])('names what is wrong with the query %s', async (content, message) => {
  await expect(readQueries(saved(content), backOffice)).rejects.toThrow(message);
});
