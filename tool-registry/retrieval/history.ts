import type { LexicalIndex, Postings } from './lexical.js';
import type { Evidence } from './ranking.js';
import { dot } from './semantic.js';
import { passageOf } from './terms.js';

/** A request that a tool served. */
export interface Use {
  text: string;
  vector?: Float32Array | undefined;
}

/** What the histories of one catalog share. Tools go by their place in it. */
export interface Background {
  places: ReadonlyMap<string, number>;
  lexical: LexicalIndex;
  /** For each tool that has examples: their terms, and where their vectors stand among the catalog's. */
  examples: ReadonlyMap<number, { terms: string[]; place: number }[]>;
}

/** All of one tool's requests. */
interface Requests {
  /** The sum of the vectors of the tool's uses, and how many uses had a vector. */
  sum: Float32Array | undefined;
  embedded: number;
  /** Made at the first search by meaning, since the catalog may not be embedded before. */
  centre?: Float32Array;
}

/**
 * The weight of a request's words, where a description's weigh 1. An embedder draws on the same requests, so their
 * words count for less.
 */
const WEIGHT_OF_WORDS = { alone: 0.75, besideMeaning: 0.25 };
const BM25 = { k: 3, b: 0.5, d: 0.5 };
/** A tool's own vector weighs this much, and n requests together weigh the square root of n. */
const WEIGHT_OF_TOOL = 2;

function sumOf(vectors: Float32Array[], size: number): Float32Array {
  const sum = new Float32Array(size);
  for (const vector of vectors) {
    for (let at = 0; at < size; at++) sum[at] = (sum[at] as number) + (vector[at] as number);
  }
  return sum;
}

/** The requests that each tool is known to serve: its `examples`, and one tenant's past use. */
export class History {
  private readonly requests = new Map<number, Requests>();
  /** For each term, how many of each tool's requests have it. */
  private readonly counts = new Map<string, Map<number, number>>();
  /** How many terms each tool's requests have. */
  private readonly lengths: Uint32Array;
  private totalLength = 0;

  constructor(private readonly background: Background) {
    this.lengths = new Uint32Array(background.lexical.size);
    for (const tool of background.examples.keys()) this.index(tool, []);
  }

  get isEmpty(): boolean {
    return this.requests.size === 0;
  }

  knows(tool: number): boolean {
    return this.requests.has(tool);
  }

  holds(tool: number, term: string): boolean {
    return this.counts.get(term)?.has(tool) ?? false;
  }

  /** Replaces a tool's past use. The use of a tool that has left the catalog is ignored. */
  set(name: string, uses: Use[]): void {
    const tool = this.background.places.get(name);
    if (tool === undefined) return;
    this.forget(tool);
    this.index(tool, uses);
  }

  /** The evidence again, with the requests counted in. `catalog` has the vectors of the tools and their examples. */
  inform({ passage, cosines }: Evidence, vector: Float32Array | undefined, catalog: Float32Array[]): Evidence {
    const weight = vector ? WEIGHT_OF_WORDS.besideMeaning : WEIGHT_OF_WORDS.alone;
    const words = this.background.lexical.score(passage.terms, (term) => this.postingsFor(term, weight));
    if (!cosines || !vector) return { passage, words, cosines };
    const moved = cosines.slice();
    for (const [tool, requests] of this.requests) {
      requests.centre ??= this.centreOf(tool, requests, catalog);
      moved[tool] = dot(requests.centre, vector);
    }
    return { passage, words, cosines: moved };
  }

  private index(tool: number, uses: Use[]): void {
    const examples = this.background.examples.get(tool) ?? [];
    const terms = [...examples, ...uses.map(({ text }) => passageOf(text))].flatMap((request) => request.terms);
    if (terms.length === 0) return;
    for (const term of terms) {
      const counts = this.counts.get(term) ?? new Map<number, number>();
      this.counts.set(term, counts.set(tool, (counts.get(tool) ?? 0) + 1));
    }
    const size = uses.findLast(({ vector }) => vector)?.vector?.length;
    const vectors = uses.flatMap(({ vector }) => (vector && vector.length === size ? [vector] : []));
    const sum = size === undefined ? undefined : sumOf(vectors, size);
    this.requests.set(tool, { sum, embedded: vectors.length });
    this.lengths[tool] = terms.length;
    this.totalLength += terms.length;
  }

  private forget(tool: number): void {
    if (!this.requests.delete(tool)) return;
    for (const [term, counts] of this.counts) {
      if (counts.delete(tool) && counts.size === 0) this.counts.delete(term);
    }
    this.totalLength -= this.lengths[tool] as number;
  }

  /** BM25 as MiniSearch has it, worked out at each search because every task changes the counts. */
  private postingsFor(term: string, weight: number): Postings | undefined {
    const counts = this.counts.get(term);
    if (!counts) return undefined;
    const { lexical } = this.background;
    // A word that many descriptions have does not become rare because few requests do.
    const holders = Math.max(counts.size, lexical.postingsFor(term).tools.length);
    const rarity = Math.log(1 + (lexical.size - holders + 0.5) / (holders + 0.5));
    const meanLength = this.totalLength / this.requests.size;
    const { k, b, d } = BM25;
    const tools = [...counts.keys()];
    const scores = [...counts.values()].map((count, at) => {
      const length = (this.lengths[tools[at] as number] as number) / meanLength;
      return weight * rarity * (d + (count * (k + 1)) / (count + k * (1 - b + b * length)));
    });
    return { tools, scores };
  }

  /** One vector stands for a tool and all its requests, so a long history makes no search slower. */
  private centreOf(tool: number, { sum, embedded }: Requests, catalog: Float32Array[]): Float32Array {
    const own = catalog[tool] as Float32Array;
    const examples = (this.background.examples.get(tool) ?? []).map(({ place }) => catalog[place] as Float32Array);
    const uses = sum?.length === own.length ? [sum] : [];
    const damping = Math.sqrt(examples.length + uses.length * embedded) || 1;
    const pull = sumOf([...examples, ...uses], own.length);
    const centre = own.map((value, at) => WEIGHT_OF_TOOL * value + (pull[at] as number) / damping);
    const norm = Math.sqrt(dot(centre, centre)) || 1;
    return centre.map((value) => value / norm);
  }
}
