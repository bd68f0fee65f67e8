import type { WordScores } from './lexical.js';
import type { Passage } from './query.js';

/** What is known of one passage. Every array has an entry for each tool, in catalog order. */
export interface Evidence {
  passage: Passage;
  words: WordScores;
  cosines: Float32Array | undefined;
}

const WEIGHT_OF_WORDS = 0.4;
const WEIGHT_OF_BEST_SENTENCE = 0.6;

/** The highest score among some tools, or zero. */
export function bestOf(scores: Float32Array, tools: number[]): number {
  let best = 0;
  for (const tool of tools) best = Math.max(best, scores[tool] ?? 0);
  return best;
}

/** Cosines are counted from the catalog's mean, because each model has its own idea of "unrelated". */
export function fuse({ words, cosines }: Evidence, tools: number[]): Float32Array {
  const fused = new Float32Array(words.scores.length);
  const perWord = WEIGHT_OF_WORDS / (bestOf(words.scores, tools) || 1);
  for (const tool of tools) fused[tool] = perWord * (words.scores[tool] ?? 0);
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
export function scoreTools(whole: Evidence, sentences: Evidence[], tools: number[]): Float32Array {
  const overall = scaleToBest(fuse(whole, tools), tools);
  if (sentences.length === 0) return overall;
  const bySentence = new Float32Array(overall.length);
  for (const sentence of sentences) {
    const scores = scaleToBest(fuse(sentence, tools), tools);
    // Squared, so that each sentence's winner comes before another's runners-up.
    for (const tool of tools) bySentence[tool] = Math.max(bySentence[tool] ?? 0, (scores[tool] ?? 0) ** 2);
  }
  return overall.map((score, tool) => score + WEIGHT_OF_BEST_SENTENCE * ((bySentence[tool] ?? 0) - score));
}

function scaleToBest(scores: Float32Array, tools: number[]): Float32Array {
  const best = bestOf(scores, tools) || 1;
  for (const tool of tools) scores[tool] = (scores[tool] ?? 0) / best;
  return scores;
}

/** The best tools that scored at all. Of equals, the earlier wins. */
export function topOf(scores: Float32Array, tools: number[], limit: number): number[] {
  const top: number[] = [];
  for (const tool of tools) {
    const score = scores[tool] ?? 0;
    if (score <= (scores[top[limit - 1] ?? -1] ?? 0)) continue;
    top.splice(top.findLastIndex((other) => (scores[other] ?? 0) >= score) + 1, 0, tool);
    top.length = Math.min(top.length, limit);
  }
  return top;
}
