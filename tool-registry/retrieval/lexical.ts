import MiniSearch from 'minisearch';
import { type Field, type Searchable, textsOf } from './searchable.js';
import { termsOf } from './terms.js';

const BOOSTS: Record<Field, number> = {
  name: 1,
  description: 1,
  examples: 1,
  values: 1,
  argumentDescriptions: 0.5,
  argumentNames: 0.25,
};

/** The tools that hold a term, by their place in the catalog, with the term's BM25 score for each. */
interface Postings {
  tools: Uint32Array;
  scores: Float32Array;
}

/** For every tool, in catalog order: its score and how many of the terms it holds. */
export interface WordScores {
  scores: Float32Array;
  matched: Uint16Array;
}

/**
 * MiniSearch scores each term once and the sums are made here. A query is searched whole and in parts, and
 * MiniSearch would build and sort an object for every hit of every part.
 */
export class LexicalIndex {
  private readonly index = new MiniSearch({
    fields: Object.keys(BOOSTS),
    tokenize: termsOf,
    processTerm: (term) => term,
    searchOptions: { boost: BOOSTS, bm25: { k: 3, b: 0.9, d: 0.5 }, tokenize: (term) => [term] },
  });
  private readonly postings = new Map<string, Postings>();

  constructor(tools: Searchable[]) {
    for (const [id, tool] of tools.entries()) this.index.add({ id, ...textsOf(tool) });
  }

  /** Matching several terms counts for more than their sum. */
  score(terms: string[]): WordScores {
    const sums = new Float32Array(this.index.documentCount);
    const counts = new Uint16Array(sums.length);
    for (const term of terms) {
      const { tools, scores } = this.postingsOf(term);
      for (let hit = 0; hit < tools.length; hit++) {
        const tool = tools[hit] ?? 0;
        sums[tool] = (sums[tool] ?? 0) + (scores[hit] ?? 0);
        counts[tool] = (counts[tool] ?? 0) + 1;
      }
    }
    for (let tool = 0; tool < sums.length; tool++) sums[tool] = (sums[tool] ?? 0) * Math.sqrt(counts[tool] ?? 0);
    return { scores: sums, matched: counts };
  }

  holds(tool: number, term: string): boolean {
    return this.postingsOf(term).tools.includes(tool);
  }

  private postingsOf(term: string): Postings {
    const known = this.postings.get(term);
    if (known) return known;
    const hits = this.index.search(term);
    const found = {
      tools: new Uint32Array(hits.map((hit) => hit.id)),
      scores: new Float32Array(hits.map((hit) => hit.score)),
    };
    // Only the catalog's own terms are kept, so queries cannot grow this without bound.
    if (hits.length > 0) this.postings.set(term, found);
    return found;
  }
}
