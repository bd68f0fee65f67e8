import type { Embedder } from './embedder.js';
import { LexicalIndex } from './lexical.js';
import { DestructiveMargin } from './margin.js';
import { clausesOf, type Passage, parseQuery } from './query.js';
import { type Evidence, scoreTools, topOf } from './ranking.js';
import type { Searchable } from './searchable.js';
import { SemanticIndex, type VectorCache } from './semantic.js';
import { termsOf, wordsOf } from './terms.js';

export type { Embedder, Searchable, VectorCache };

interface Match {
  name: string;
  /** From 0 to 1, relative to the other matches of the same search. */
  score: number;
  why: string;
}

interface Found {
  matches: Match[];
  /** Why the search was lexical only though an embedder is configured. */
  degraded?: string;
}

export interface Retriever {
  search(query: string, options: { limit: number; allow?: (name: string) => boolean }): Promise<Found>;
}

interface RetrieverOptions {
  embedder?: Embedder;
  cache?: VectorCache;
  /** For commands: wait until every tool is embedded, and longer for a query. A worker goes on by words instead. */
  patient?: boolean;
}

const WORDS_EXPLAINED = 8;

export async function createRetriever(catalog: Searchable[], options: RetrieverOptions = {}): Promise<Retriever> {
  const { embedder, cache, patient = false } = options;
  // Ties go to the earlier tool, and the order in which tools were declared must not decide them.
  const tools = catalog.toSorted((a, b) => (a.name < b.name ? -1 : 1));
  const places = [...tools.keys()];
  const nameOf = (tool: number): string => (tools[tool] as Searchable).name;
  const lexical = new LexicalIndex(tools);
  const margin = new DestructiveMargin(tools);
  const semantic = embedder && new SemanticIndex(tools, embedder, cache, patient);
  await semantic?.start();

  const weigh = (passage: Passage, cosines?: Float32Array): Evidence => ({
    passage,
    words: lexical.score(passage.terms),
    cosines,
  });

  return {
    async search(query, { limit, allow }): Promise<Found> {
      const { whole, sentences } = parseQuery(query);
      const allowed = allow ? places.filter((tool) => allow(nameOf(tool))) : places;
      if (whole.terms.length === 0 || allowed.length === 0) return { matches: [] };

      const compared = await semantic?.compare([whole, ...sentences].map(({ text }) => text));
      const overall = weigh(whole, compared?.cosines[0]);
      const parts = sentences.map((sentence, at) => weigh(sentence, compared?.cosines[at + 1]));
      const scores = scoreTools(overall, parts, allowed);
      margin.apply(scores, allowed, () => [overall, ...parts, ...clausesOf(whole).map((clause) => weigh(clause))]);

      const explain = explainer(overall, lexical);
      const matches = topOf(scores, allowed, limit).map((tool) => ({
        name: nameOf(tool),
        score: Number(scores[tool]?.toFixed(3)),
        why: explain(tool),
      }));
      return compared?.degraded ? { matches, degraded: compared.degraded } : { matches };
    },
  };
}

/** Names the query's own words that a tool holds, and how near it is in meaning. */
function explainer({ passage, cosines }: Evidence, lexical: LexicalIndex): (tool: number) => string {
  const words = wordsOf(passage.text);
  const wordByTerm = [...new Map(termsOf(passage.text).map((term, at) => [term, words[at]]))];
  return (tool) => {
    const held = wordByTerm.filter(([term]) => lexical.holds(tool, term)).map(([, word]) => word);
    const reasons = [
      held.length > 0 && `words: ${held.slice(0, WORDS_EXPLAINED).join(', ')}`,
      cosines && `similarity ${cosines[tool]?.toFixed(2)}`,
    ];
    return reasons.filter(Boolean).join('; ');
  };
}
