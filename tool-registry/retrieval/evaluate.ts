import { CountersignError } from '../../protocol/errors.js';
import { createRetriever, type Embedder, type Searchable, type VectorCache } from './retriever.js';

export interface LabelledQuery {
  query: string;
  /** The query needs every one of these tools. */
  expected: string[];
}

/** Recall is the share of a query's expected tools among the first matches, averaged over the queries. */
export interface Evaluation {
  recallAt1: number;
  recallAt3: number;
  recallAt5: number;
  /** Of a search, without the time spent in the embedder. */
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
  { embedder, cache }: { embedder?: Embedder; cache?: VectorCache } = {},
): Promise<Evaluation> {
  const clock = { embeddingMs: 0 };
  const retriever = await createRetriever(tools, {
    embedder: embedder && timed(embedder, clock),
    cache,
    patient: true,
  });
  const trials: Trial[] = [];
  for (const { query, expected } of queries) {
    clock.embeddingMs = 0;
    const started = performance.now();
    const { matches, degraded } = await retriever.search(query, { limit: 5 });
    const searchMs = performance.now() - started - clock.embeddingMs;
    // Lexical figures must not pass for hybrid ones.
    if (degraded) throw new CountersignError('unavailable', `Cannot measure hybrid search: ${degraded}`);
    trials.push({ expected, found: matches.map(({ name }) => name), searchMs, ...clock });
  }
  return {
    recallAt1: recallAt(1, trials),
    recallAt3: recallAt(3, trials),
    recallAt5: recallAt(5, trials),
    p50Ms: percentile(50, trials, 'searchMs'),
    p99Ms: percentile(99, trials, 'searchMs'),
    ...(embedder && { embeddingP50Ms: percentile(50, trials, 'embeddingMs') }),
  };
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
