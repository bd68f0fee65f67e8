import { CountersignError } from '../../protocol/errors.js';
import { limits } from '../../protocol/limits.js';
import {
  createRetriever,
  type Embedder,
  type History,
  type Retriever,
  type Searchable,
  type VectorCache,
} from './retriever.js';

export interface LabelledQuery {
  query: string;
  /** The query needs every one of these tools. */
  expected: string[];
}

/** Recall is the share of a query's expected tools among the first matches, averaged over the queries. */
interface Evaluation {
  recallAt1: number;
  recallAt3: number;
  /** What a model sees beside `find_tools`. */
  recallAt4: number;
  recallAt5: number;
  /** The times of a search, without the time spent in the embedder. */
  p50Ms: number;
  p99Ms: number;
  embeddingP50Ms?: number;
}

interface Trial {
  expected: string[];
  found: string[];
  searchMs: number;
  embeddingMs: number;
}

export async function evaluate(
  tools: Searchable[],
  queries: LabelledQuery[],
  { embedder, cache, past = [] }: { embedder?: Embedder; cache?: VectorCache; past?: LabelledQuery[] } = {},
): Promise<Evaluation> {
  const clock = { embeddingMs: 0 };
  const retriever = await createRetriever(tools, {
    embedder: embedder && timed(embedder, clock),
    cache,
    patient: true,
  });
  const history = await historyOf(retriever, past);
  const trials: Trial[] = [];
  for (const { query, expected } of queries) {
    clock.embeddingMs = 0;
    const started = performance.now();
    const { matches, degraded } = await retriever.search(query, { limit: 5, history });
    const searchMs = performance.now() - started - clock.embeddingMs;
    refuseIf(degraded);
    trials.push({ expected, found: matches.map(({ name }) => name), searchMs, ...clock });
  }
  return {
    recallAt1: recallAt(1, trials),
    recallAt3: recallAt(3, trials),
    recallAt4: recallAt(4, trials),
    recallAt5: recallAt(5, trials),
    p50Ms: percentile(50, trials, 'searchMs'),
    p99Ms: percentile(99, trials, 'searchMs'),
    ...(embedder && { embeddingP50Ms: percentile(50, trials, 'embeddingMs') }),
  };
}

/** Lexical figures must not pass for hybrid ones. */
function refuseIf(degraded: string | undefined): void {
  if (degraded) throw new CountersignError('unavailable', `Cannot measure hybrid search: ${degraded}`);
}

/** What a worker would have learned from these queries, the oldest first. */
export async function historyOf(retriever: Retriever, past: LabelledQuery[]): Promise<History> {
  const queriesByTool = new Map<string, string[]>();
  for (const { query, expected } of past) {
    for (const tool of expected) {
      queriesByTool.set(tool, [...(queriesByTool.get(tool) ?? []), query].slice(-limits.usesPerTool));
    }
  }
  const history = retriever.newHistory();
  for (const [tool, queries] of queriesByTool) {
    const { uses, degraded } = await retriever.usesOf(queries.map((query) => ({ tool, query })));
    refuseIf(degraded);
    history.set(tool, uses);
  }
  return history;
}

function timed(embedder: Embedder, clock: { embeddingMs: number }): Embedder {
  const { specificationVersion, provider, modelId, maxEmbeddingsPerCall } = embedder;
  const doEmbed: Embedder['doEmbed'] = async (options) => {
    const started = performance.now();
    const result = await embedder.doEmbed(options);
    clock.embeddingMs += performance.now() - started;
    return result;
  };
  return { specificationVersion, provider, modelId, maxEmbeddingsPerCall, doEmbed };
}

function recallAt(rank: number, trials: Trial[]): number {
  const shares = trials.map(
    ({ expected, found }) => found.slice(0, rank).filter((name) => expected.includes(name)).length / expected.length,
  );
  return shares.reduce((sum, share) => sum + share, 0) / shares.length;
}

function percentile(percent: number, trials: Trial[], time: 'searchMs' | 'embeddingMs'): number {
  const sorted = trials.map((trial) => trial[time]).sort((a, b) => a - b);
  return Number(sorted[Math.ceil((sorted.length * percent) / 100) - 1]?.toFixed(3));
}
