// Prints the tables of docs/retrieval.md. Usage: npm start -- DATA_FOLDER [MODEL]
import { cpus } from 'node:os';
import { resolve } from 'node:path';
import { countTokens } from 'gpt-tokenizer/encoding/o200k_base';
import MiniSearch from 'minisearch';
import { readCatalog, readQueries } from '../../cli/tools/labelled-files.js';
import { limits } from '../../protocol/limits.js';
import { type Evaluation, evaluate, type LabelledQuery } from '../../tool-registry/retrieval/evaluate.js';
import { localEmbedder } from '../../tool-registry/retrieval/local-embedder.js';
import { createRetriever, type Searchable, type VectorCache } from '../../tool-registry/retrieval/retriever.js';

interface DataSet {
  title: string;
  tools: Searchable[];
  queries: LabelledQuery[];
}

const FOLDERS = { BFCL: 'bfcl', MetaTool: 'metatool', 'Seal-Tools': 'sealtools' };

const [data, model = 'Xenova/all-MiniLM-L6-v2'] = process.argv.slice(2);
if (!data) throw new Error(`Name the folder that holds ${Object.values(FOLDERS).join(', ')}.`);
const root = resolve(process.env.INIT_CWD ?? '.', data);

const vectors = new Map<string, Float32Array>();
const cache: VectorCache = {
  get: async (hashes) => new Map([...vectors].filter(([hash]) => hashes.includes(hash))),
  put: async (fresh) => {
    for (const [hash, vector] of fresh) vectors.set(hash, vector);
  },
};
const embedder = localEmbedder(model);

/** Answers any hash with a copy of a real vector. Time and memory do not depend on which one it is. */
const fullCache: VectorCache = {
  ...cache,
  get: async (hashes) => {
    const real = [...vectors.values()];
    return new Map(hashes.map((hash, at) => [hash, Float32Array.from(real[at % real.length] ?? [])]));
  },
};

const percent = (share: number): string => (share * 100).toFixed(1);
const count = (value: number): string => Math.round(value).toLocaleString('en');
const recalls = (result: Evaluation): string =>
  [result.recallAt1, result.recallAt3, result.recallAt5].map(percent).join(' / ');

function printTable(head: string[], rows: string[][]): void {
  const lines = rows.map((row) => `| ${row.join(' | ')} |`);
  console.log([`| ${head.join(' | ')} |`, `|${'---|'.repeat(head.length)}`, ...lines, ''].join('\n'));
}

async function load(title: string, folder: string): Promise<DataSet> {
  const tools = await readCatalog(resolve(root, folder, 'tools.jsonl'));
  return { title, tools, queries: await readQueries(resolve(root, folder, 'queries.jsonl'), tools) };
}

function baselineRecalls({ tools, queries }: DataSet): string {
  const index = new MiniSearch({ idField: 'name', fields: ['name', 'description'] });
  index.addAll(tools);
  const ranks = queries.map(({ query, expected }) => {
    const found = index.search(query).map(({ id }) => id);
    return expected.map((name) => found.indexOf(name));
  });
  const recallAt = (limit: number): number =>
    ranks.reduce((sum, each) => sum + each.filter((rank) => rank >= 0 && rank < limit).length / each.length, 0);
  return [1, 3, 5].map((limit) => percent(recallAt(limit) / queries.length)).join(' / ');
}

async function recallColumn(set: DataSet): Promise<string[]> {
  const destructive = set.tools.map((tool) => ({ ...tool, effect: 'destructive' as const }));
  return [
    baselineRecalls(set),
    recalls(await evaluate(set.tools, set.queries)),
    recalls(await evaluate(set.tools, set.queries, { embedder, cache })),
    recalls(await evaluate(destructive, set.queries)),
  ];
}

async function usedBytes(): Promise<number> {
  // Buffers are freed a moment after the collection that finds them dead.
  for (let round = 0; round < 3; round++) {
    globalThis.gc?.();
    await new Promise((done) => setTimeout(done, 50));
  }
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

async function costRow({ tools, queries }: DataSet, copies: number, isHybrid: boolean): Promise<string[]> {
  const catalog = Array.from({ length: copies }, (_, copy) =>
    tools.map((tool) => (copy === 0 ? tool : { ...tool, name: `${tool.name}_${copy}` })),
  ).flat();
  const options = isHybrid ? { embedder, cache: fullCache } : {};
  const before = await usedBytes();
  const started = performance.now();
  const retriever = await createRetriever(catalog, { ...options, patient: true });
  const indexMs = performance.now() - started;
  const megabytes = ((await usedBytes()) - before) / 1e6;
  // Used once more, so that it is still alive when memory is read.
  await retriever.search('', { limit: 1 });
  const { p50Ms, p99Ms, embeddingP50Ms } = await evaluate(catalog, queries, options);
  const times = [p50Ms, p99Ms, embeddingP50Ms].map((ms) => (ms === undefined ? '' : `${ms.toFixed(2)} ms`));
  const label = isHybrid ? 'Hybrid' : 'Lexical';
  return [label, count(catalog.length), ...times, `${count(indexMs)} ms`, `${count(megabytes)} MB`];
}

async function tokenRow({ title, tools, queries }: DataSet): Promise<string[]> {
  const tokens = new Map(
    tools.map(({ name, description, schema }) => [
      name,
      countTokens(JSON.stringify({ type: 'function', function: { name, description, parameters: schema } })),
    ]),
  );
  const sum = (names: string[]): number => names.reduce((total, name) => total + (tokens.get(name) ?? 0), 0);
  const retriever = await createRetriever(tools);
  const offered: string[] = [];
  for (const { query } of queries) {
    offered.push(...(await retriever.search(query, { limit: limits.toolsPerTurn })).matches.map(({ name }) => name));
  }
  const [whole, turn] = [sum([...tokens.keys()]), sum(offered) / queries.length];
  return [title, count(whole), count(turn), `${percent(1 - turn / whole)}%`];
}

async function inTurn<Item, Result>(items: Item[], work: (item: Item) => Promise<Result>): Promise<Result[]> {
  const results: Result[] = [];
  for (const item of items) results.push(await work(item));
  return results;
}

console.log(`${cpus()[0]?.model}, ${cpus().length} cores, Node ${process.versions.node}, ${model}\n`);
const sets = await inTurn(Object.entries(FOLDERS), ([title, folder]) => load(title, folder));

const columns = await inTurn(sets, recallColumn);
printTable(
  ['Recall@1 / 3 / 5, %', ...sets.map(({ title, tools }) => `${title}, ${count(tools.length)} tools`)],
  ['MiniSearch defaults', 'Lexical', 'Hybrid', 'Lexical, every tool destructive'].map((label, row) => [
    label,
    ...columns.map((column) => column[row] ?? ''),
  ]),
);

const bfcl = sets[0] as DataSet;
const costs = await inTurn([false, true], (isHybrid) => inTurn([1, 10], (copies) => costRow(bfcl, copies, isHybrid)));
printTable(['BFCL', 'Tools', 'p50', 'p99', 'Embedding the query, p50', 'Index time', 'Memory'], costs.flat());

printTable(['Tool-definition tokens', 'Whole catalog', 'A turn, mean', 'Saved'], await inTurn(sets, tokenRow));
