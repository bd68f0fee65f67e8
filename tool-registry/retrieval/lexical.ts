import MiniSearch from 'minisearch';
import { type Field, type Searchable, textsOf } from './searchable.js';
import { termsOf } from './terms.js';

const BOOSTS: Record<Field, number> = {
  name: 1,
  description: 1,
  values: 1,
  argumentDescriptions: 0.5,
  argumentNames: 0.25,
};

/** The tools that hold a term, by their place in the catalog, with the term's BM25 score for each. */
export interface Postings {
  tools: number[];
  scores: number[];
}

const NO_POSTINGS: Postings = { tools: [], scores: [] };

/**
 * MiniSearch scores every term of the catalog once, and a search only adds up. A query is searched whole and in
 * parts, and MiniSearch would build and sort an object for every hit of every part.
 */
function postingsOf(tools: Searchable[]): Map<string, Postings> {
  const vocabulary = new Set<string>();
  const index = new MiniSearch({
    fields: Object.keys(BOOSTS),
    tokenize: termsOf,
    processTerm: (term) => {
      vocabulary.add(term);
      return term;
    },
    searchOptions: { boost: BOOSTS, bm25: { k: 3, b: 0.9, d: 0.5 }, tokenize: (term) => [term] },
  });
  for (const [id, tool] of tools.entries()) index.add({ id, ...textsOf(tool) });
  return new Map(
    [...vocabulary].map((term) => {
      const hits = index.search(term);
      return [term, { tools: hits.map((hit) => hit.id), scores: hits.map((hit) => hit.score) }];
    }),
  );
}

export class LexicalIndex {
  readonly size: number;
  private readonly postings: Map<string, Postings>;
  private readonly holders = new Map<Postings, Set<number>>();

  constructor(tools: Searchable[]) {
    this.size = tools.length;
    this.postings = postingsOf(tools);
  }

  /** A score for every tool, in catalog order. Matching several terms counts for more than their sum. */
  score(terms: string[], elsewhere?: (term: string) => Postings | undefined): Float32Array {
    const sums = new Float32Array(this.size);
    const counts = new Uint16Array(this.size);
    const lastCounted = new Int16Array(this.size).fill(-1);
    for (const [at, term] of terms.entries()) {
      for (const { tools, scores } of [this.postingsFor(term), elsewhere?.(term) ?? NO_POSTINGS]) {
        for (let hit = 0; hit < tools.length; hit++) {
          const tool = tools[hit] ?? 0;
          sums[tool] = (sums[tool] ?? 0) + (scores[hit] ?? 0);
          if (lastCounted[tool] !== at) counts[tool] = (counts[tool] ?? 0) + 1;
          lastCounted[tool] = at;
        }
      }
    }
    for (let tool = 0; tool < sums.length; tool++) sums[tool] = (sums[tool] ?? 0) * Math.sqrt(counts[tool] ?? 0);
    return sums;
  }

  holds(tool: number, term: string): boolean {
    const postings = this.postingsFor(term);
    const holders = this.holders.get(postings) ?? new Set(postings.tools);
    this.holders.set(postings, holders);
    return holders.has(tool);
  }

  postingsFor(term: string): Postings {
    return this.postings.get(term) ?? NO_POSTINGS;
  }
}
