import { countTokens } from 'gpt-tokenizer/encoding/o200k_base';
import { limits } from '../../protocol/limits.js';
import { historyOf, type LabelledQuery } from '../../tool-registry/retrieval/evaluate.js';
import { createRetriever, type Embedder, type VectorCache } from '../../tool-registry/retrieval/retriever.js';
import { count, type DataSet, inTurn, percent, printTable } from './sets.js';

interface Scenario {
  label: string;
  embedder?: Embedder;
  copies?: number;
  past?: LabelledQuery[];
}

/** CPU time, which other work on the machine disturbs less than the clock's. */
async function timed<Result>(work: () => Promise<Result>): Promise<{ result: Result; ms: number }> {
  const before = process.cpuUsage();
  const result = await work();
  const { user, system } = process.cpuUsage(before);
  return { result, ms: (user + system) / 1000 };
}

const percentile = (share: number, times: { ms: number }[]): string =>
  `${times
    .map(({ ms }) => ms)
    .sort((a, b) => a - b)
    [Math.ceil(times.length * share) - 1]?.toFixed(2)} ms`;

async function usedBytes(): Promise<number> {
  // Buffers are freed a moment after the collection that finds them dead.
  for (let round = 0; round < 3; round++) {
    globalThis.gc?.();
    await new Promise((done) => setTimeout(done, 50));
  }
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

/** Answers any hash with a copy of a real vector. Time and memory do not depend on which one it is. */
const cacheOf = (real: number[][]): VectorCache => ({
  get: async (hashes) => new Map(hashes.map((hash, at) => [hash, Float32Array.from(real[at % real.length] ?? [])])),
  put: async () => {},
});

async function costRow({ tools, queries }: DataSet, cache: VectorCache, scenario: Scenario): Promise<string[]> {
  const { label, embedder, copies = 1, past = [] } = scenario;
  const catalog = Array.from({ length: copies }, (_, copy) =>
    tools.map((tool) => (copy === 0 ? tool : { ...tool, name: `${tool.name}_${copy}` })),
  ).flat();
  const before = await usedBytes();
  const { result: retriever, ms } = await timed(() => createRetriever(catalog, { embedder, cache, patient: true }));
  const history = await historyOf(retriever, past);
  const search = (query: string): Promise<unknown> => retriever.search(query, { limit: limits.toolsPerTurn, history });
  const times = await inTurn(queries, ({ query }) => timed(async () => void (await search(query))));
  const megabytes = ((await usedBytes()) - before) / 1e6;
  // Used once more, so that it is still alive when memory is read.
  await search('');
  const [p50, p99] = [percentile(0.5, times), percentile(0.99, times)];
  return [label, count(catalog.length), p50, p99, `${count(ms)} ms`, `${count(megabytes)} MB`];
}

/** `embedder` answers from memory, so that its own time is left out. */
export async function printCosts(set: DataSet, embedder: Embedder): Promise<void> {
  const { tools, queries } = set;
  // Fills that memory with every text of the set.
  const warm = await createRetriever(tools, { embedder, patient: true });
  await inTurn(queries, ({ query }) => warm.search(query, { limit: 1 }));
  const { embeddings } = await embedder.doEmbed({ values: queries.slice(0, 64).map(({ query }) => query) });

  const full = tools.flatMap(({ name }, line) =>
    Array.from({ length: limits.usesPerTool }, (_, use) => ({
      query: queries[(line + use) % queries.length]?.query ?? '',
      expected: [name],
    })),
  );
  const scenarios: Scenario[] = [
    { label: 'Lexical' },
    { label: 'Lexical', copies: 10 },
    { label: 'Hybrid', embedder },
    { label: 'Hybrid, with past use', embedder, past: queries },
    { label: `Hybrid, ${limits.usesPerTool} uses of every tool`, embedder, past: full },
    { label: 'Hybrid', embedder, copies: 10 },
  ];
  const rows = await inTurn(scenarios, (scenario) => costRow(set, cacheOf(embeddings), scenario));
  printTable([`A search of ${set.title}`, 'Tools', 'p50', 'p99', 'Index time', 'Memory'], rows);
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
  const found = await inTurn(queries, ({ query }) => retriever.search(query, { limit: limits.toolsPerTurn }));
  const offered = found.flatMap(({ matches }) => matches.map(({ name }) => name));
  const [whole, turn] = [sum([...tokens.keys()]), sum(offered) / queries.length];
  return [title, count(whole), count(turn), `${percent(1 - turn / whole)}%`];
}

export async function printTokens(sets: DataSet[]): Promise<void> {
  printTable(['Tool-definition tokens', 'Whole catalog', 'A turn, mean', 'Saved'], await inTurn(sets, tokenRow));
}
