import { type Background, History, type Use } from './history.js';
import { LexicalIndex } from './lexical.js';
import { DestructiveMargin } from './margin.js';
import { type Evidence, keepingPlaces, scoreTools, topOf } from './ranking.js';
import type { Searchable } from './searchable.js';
import { clipped, dot, type Embedder, SemanticIndex, textOf, type VectorCache } from './semantic.js';
import { type Passage, parseQuery, passageOf, termsOf, wordsOf } from './terms.js';

export type { Embedder, History, Searchable, VectorCache };

interface Match {
  name: string;
  /** From 0 to 1, relative to the other matches of the same search. */
  score: number;
  why: string;
}

interface Found {
  matches: Match[];
  /** Destructive tools that would be among the matches, had they not only echoed a better one. */
  withheld?: string[];
  /** Why the search was lexical only though an embedder is configured. */
  degraded?: string;
}

interface SearchOptions {
  limit: number;
  allow?: (name: string) => boolean;
  history?: History | undefined;
}

export interface Retriever {
  search(query: string, options: SearchOptions): Promise<Found>;
  /** A history that knows the tools' examples, and no past use yet. */
  newHistory(): History;
  /** What to remember of queries that led to tools of the catalog. While the embedder is down, their words alone. */
  usesOf<Success extends { tool: string; query: string }>(
    successes: Success[],
  ): Promise<{ uses: (Success & Use)[]; degraded?: string | undefined }>;
}

interface RetrieverOptions {
  embedder?: Embedder;
  cache?: VectorCache;
  /** For commands: wait until every tool is embedded, and longer for a query. A worker goes on by words instead. */
  patient?: boolean;
}

const WORDS_EXPLAINED = 8;
/** A destructive step that a goal spells out is lifted to here: behind the best match, ahead of its look-alikes. */
const SCORE_OF_A_STEP = 0.99;

/** A request of several steps is credited to a tool by the sentence that matches it best, if any does. */
function creditedPart(lexical: LexicalIndex, tool: number, request: string): string {
  const { whole, sentences } = parseQuery(request);
  const scores = Float32Array.from(sentences, ({ terms }) => lexical.score(terms)[tool] ?? 0);
  const [best = -1] = topOf(scores, [...sentences.keys()], 1);
  return clipped((sentences[best] ?? whole).text);
}

/** Also gives the texts to embed: each tool's, and then every example. */
function indexOf(tools: Searchable[]): Background & { texts: string[] } {
  const lexical = new LexicalIndex(tools);
  const texts = tools.map(textOf);
  const examples = new Map<number, { terms: string[]; place: number }[]>();
  for (const [tool, { examples: requests }] of tools.entries()) {
    const parts = requests.map((request) => passageOf(creditedPart(lexical, tool, request)));
    const placed = parts.filter(hasTerms).map(({ text, terms }) => ({ terms, place: texts.push(text) - 1 }));
    if (placed.length > 0) examples.set(tool, placed);
  }
  return { places: new Map(tools.map(({ name }, place) => [name, place])), lexical, examples, texts };
}

const hasTerms = ({ terms }: Passage): boolean => terms.length > 0;

export async function createRetriever(catalog: Searchable[], options: RetrieverOptions = {}): Promise<Retriever> {
  const { embedder, cache, patient = false } = options;
  // Ties go to the earlier tool, and the order in which tools were declared must not decide them.
  const tools = catalog.toSorted((a, b) => (a.name < b.name ? -1 : 1));
  const everyTool = [...tools.keys()];
  const nameOf = (tool: number): string => (tools[tool] as Searchable).name;
  const { texts, ...background } = indexOf(tools);
  const { places, lexical } = background;
  const examplesOnly = new History(background);
  const margin = new DestructiveMargin(tools, lexical);
  const semantic = embedder && new SemanticIndex(texts, embedder, cache, patient);
  await semantic?.start();

  async function weigh(passages: Passage[], history: History): Promise<Weighed> {
    const { vectors = [], catalog = [], degraded } = (await semantic?.embed(passages.map(({ text }) => text))) ?? {};
    const cosinesWith = (vector: Float32Array): Float32Array =>
      new Float32Array(tools.length).map((_, tool) => dot(catalog[tool] as Float32Array, vector));
    const plain = passages.map((passage, at) => {
      const vector = vectors[at];
      return { passage, words: lexical.score(passage.terms), cosines: vector && cosinesWith(vector) };
    });
    const informed = history.isEmpty ? plain : plain.map((each, at) => history.inform(each, vectors[at], catalog));
    return { plain, informed, degraded };
  }

  return {
    async search(query, { limit, allow, history = examplesOnly }): Promise<Found> {
      const { whole, sentences } = parseQuery(query);
      const allowed = allow ? everyTool.filter((tool) => allow(nameOf(tool))) : everyTool;
      const named = allowed.filter((tool) => nameOf(tool) === whole.text);
      if ((!hasTerms(whole) && named.length === 0) || allowed.length === 0) return { matches: [] };

      const { plain, informed, degraded } = await weigh([whole, ...sentences], history);
      const verdicts = margin.judge(plain, allowed, history);
      const mayOffer = (tool: number): boolean => named.includes(tool) || verdicts.mayOffer(tool);
      const scoresBy = (evidence: Evidence[]): Float32Array => {
        const scores = scoreTools(evidence, allowed);
        const steps = verdicts.steps.flatMap((candidates) => topOf(scores, candidates, 1));
        for (const tool of steps) scores[tool] = Math.max(scores[tool] ?? 0, SCORE_OF_A_STEP);
        for (const tool of named) scores[tool] = Number.POSITIVE_INFINITY;
        return scores;
      };
      const scores = scoresBy(informed);
      const best = topOf(scores, allowed, limit, mayOffer);
      const bestByText = informed === plain ? best : topOf(scoresBy(plain), allowed, limit, mayOffer);
      const withheld = topOf(scores, allowed, limit).filter((tool) => !mayOffer(tool));

      const holds = (tool: number, term: string): boolean => lexical.holds(tool, term) || history.holds(tool, term);
      const explain = explainer(informed[0] as Evidence, holds);
      const matches = keepingPlaces(best, bestByText, (tool) => !history.knows(tool)).map((tool) => ({
        name: nameOf(tool),
        score: Number(Math.min(1, scores[tool] ?? 0).toFixed(3)),
        why: explain(tool),
      }));
      return { matches, ...(withheld.length > 0 && { withheld: withheld.map(nameOf) }), ...(degraded && { degraded }) };
    },

    newHistory: () => new History(background),

    async usesOf(successes) {
      const uses = successes.flatMap((success) => {
        const place = places.get(success.tool);
        const text = place === undefined ? '' : creditedPart(lexical, place, success.query);
        return hasTerms(passageOf(text)) ? [{ ...success, text }] : [];
      });
      const distinct = [...new Set(uses.map(({ text }) => text))];
      const { vectors = [], degraded } = (distinct.length > 0 && (await semantic?.embed(distinct))) || {};
      return { uses: uses.map((use) => ({ ...use, vector: vectors[distinct.indexOf(use.text)] })), degraded };
    },
  };
}

/** For the whole query and then each sentence: by the tools' own text, and with their examples and past use. */
interface Weighed {
  plain: Evidence[];
  informed: Evidence[];
  degraded: string | undefined;
}

/** Names the query's own words that a tool holds, and how near it is in meaning. */
function explainer(
  { passage, cosines }: Evidence,
  holds: (tool: number, term: string) => boolean,
): (tool: number) => string {
  const words = wordsOf(passage.text);
  const wordByTerm = [...new Map(termsOf(passage.text).map((term, at) => [term, words[at]]))];
  return (tool) => {
    const held = wordByTerm.filter(([term]) => holds(tool, term)).map(([, word]) => word);
    const reasons = [
      held.length > 0 && `words: ${held.slice(0, WORDS_EXPLAINED).join(', ')}`,
      cosines && `similarity ${cosines[tool]?.toFixed(2)}`,
    ];
    return reasons.filter(Boolean).join('; ');
  };
}
