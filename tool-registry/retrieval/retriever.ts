import { LexicalIndex } from './lexical.js';
import type { Searchable } from './searchable.js';
import { termsOf } from './terms.js';

export type { Searchable };

export interface Embedder {
  readonly specificationVersion: 'v3' | 'v4';
  readonly provider: string;
  readonly modelId: string;
  readonly maxEmbeddingsPerCall: PromiseLike<number | undefined> | number | undefined;
  doEmbed(options: { values: string[]; abortSignal?: AbortSignal }): PromiseLike<{ embeddings: number[][] }>;
}

export interface VectorCache {
  get(hashes: string[]): Promise<Map<string, Float32Array>>;
  put(vectors: Map<string, Float32Array>): Promise<void>;
}

export interface Match {
  name: string;
  score: number;
  why: string;
}

export interface Found {
  matches: Match[];
  /** Why the search was lexical only though an embedder is configured. */
  degraded?: string;
}

export interface Retriever {
  search(query: string, options: { limit: number; allow?: (name: string) => boolean }): Promise<Found>;
}

export async function createRetriever(
  tools: Searchable[],
  options: { embedder?: Embedder; cache?: VectorCache } = {},
): Promise<Retriever> {
  const lexical = new LexicalIndex(tools);
  return {
    async search(query, { limit, allow = () => true }): Promise<Found> {
      const terms = [...new Set(termsOf(query.slice(0, 4000)))];
      const scores = lexical.score(terms);
      const matches = tools
        .map(({ name }, id) => ({ name, id, score: scores[id] ?? 0 }))
        .filter(({ name, score }) => score > 0 && allow(name))
        .sort((a, b) => b.score - a.score)
        .slice(0, limit)
        .map(({ name, id, score }) => ({ name, score, why: terms.filter((t) => lexical.holds(id, t)).join(', ') }));
      return options.embedder ? { matches, degraded: 'this build searches by words only' } : { matches };
    },
  };
}
