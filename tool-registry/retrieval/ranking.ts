import type { Passage } from './terms.js';

/** What is known of one passage. Every array has an entry for each tool, in catalog order. */
export interface Evidence {
  passage: Passage;
  words: Float32Array;
  cosines: Float32Array | undefined;
}

const WEIGHT_OF_WORDS = 0.4;
const WEIGHT_OF_BEST_SENTENCE = 0.6;
/** The first two places go by score alone, or look-alikes that nobody has used could keep out what was learned. */
const OPEN_PLACES = 2;

/** The highest score among some tools, or zero. */
function bestOf(scores: Float32Array, tools: number[]): number {
  let best = 0;
  for (const tool of tools) best = Math.max(best, scores[tool] ?? 0);
  return best;
}

/** Cosines are counted from the catalog's mean, because each model has its own idea of "unrelated". */
function fuse({ words, cosines }: Evidence, tools: number[]): Float32Array {
  const fused = new Float32Array(words.length);
  const perWord = WEIGHT_OF_WORDS / (bestOf(words, tools) || 1);
  for (const tool of tools) fused[tool] = perWord * (words[tool] ?? 0);
  if (!cosines) return fused;
  const mean = cosines.reduce((sum, cosine) => sum + cosine, 0) / cosines.length;
  const spread = bestOf(cosines, tools) - mean;
  if (spread <= 0) return fused;
  for (const tool of tools) {
    const lead = Math.max(0, (cosines[tool] ?? 0) - mean);
    fused[tool] = (fused[tool] ?? 0) + ((1 - WEIGHT_OF_WORDS) * lead) / spread;
  }
  return fused;
}

/** From 0 to 1. A tool's best sentence counts too, so that one step of a goal cannot drown out the others. */
export function scoreTools([whole, ...sentences]: Evidence[], tools: number[]): Float32Array {
  const overall = sharesOfBest(whole as Evidence, tools);
  if (sentences.length === 0) return overall;
  const bySentence = new Float32Array(overall.length);
  for (const sentence of sentences) {
    const scores = sharesOfBest(sentence, tools);
    // Squared, so that each sentence's winner comes before another's runners-up.
    for (const tool of tools) bySentence[tool] = Math.max(bySentence[tool] ?? 0, (scores[tool] ?? 0) ** 2);
  }
  return overall.map((score, tool) => score + WEIGHT_OF_BEST_SENTENCE * ((bySentence[tool] ?? 0) - score));
}

/** From 0 to 1, for one passage. */
export function sharesOfBest(evidence: Evidence, tools: number[]): Float32Array {
  const scores = fuse(evidence, tools);
  const best = bestOf(scores, tools) || 1;
  for (const tool of tools) scores[tool] = (scores[tool] ?? 0) / best;
  return scores;
}

/** The best tools that scored at all. Of equals, the earlier wins. `accept` is asked only of those that would place. */
export function topOf(
  scores: Float32Array,
  tools: number[],
  limit: number,
  accept?: (tool: number) => boolean,
): number[] {
  const top: number[] = [];
  let toBeat = 0;
  for (const tool of tools) {
    const score = scores[tool] ?? 0;
    if (score <= toBeat || accept?.(tool) === false) continue;
    top.splice(top.findLastIndex((other) => (scores[other] ?? 0) >= score) + 1, 0, tool);
    top.length = Math.min(top.length, limit);
    if (top.length === limit) toBeat = scores[top[limit - 1] as number] ?? 0;
  }
  return top;
}

/**
 * Examples and past use give a tool more ways to match, which must not bury one that has neither. So such a tool
 * keeps the place that it has in `plain`, the ranking without them, or the nearest one behind the open places.
 */
export function keepingPlaces(informed: number[], plain: number[], isNew: (tool: number) => boolean): number[] {
  const placed = new Set<number>();
  while (placed.size < informed.length) {
    const owed = placed.size < OPEN_PLACES ? [] : plain.slice(0, placed.size + 1).filter(isNew);
    placed.add([...owed, ...informed].find((tool) => !placed.has(tool)) as number);
  }
  return [...placed];
}
