import { termsOf } from './terms.js';

export interface Passage {
  text: string;
  /** Distinct, in order of appearance. */
  terms: string[];
}

interface Query {
  whole: Passage;
  /** Empty when there is only one. */
  sentences: Passage[];
}

const CHARS_AT_EACH_END = 2000;
const MAX_SENTENCES = 12;
const MAX_CLAUSES = 64;

const SENTENCE_BREAK = /(?<=[.!?;])\s+|\n/;
const CLAUSE_BREAK = /[.!?;:,]\s|\n|\s(?:and|or|but|then|else|otherwise|if|unless|when|once|after|before)(?=\s)/i;

export const passageOf = (text: string): Passage => ({ text: text.trim(), terms: [...new Set(termsOf(text))] });

function split(text: string, at: RegExp, max: number): Passage[] {
  const passages = text
    .split(at)
    .map(passageOf)
    .filter(({ terms }) => terms.length > 0);
  return passages.length > max ? [...passages.slice(0, max / 2), ...passages.slice(-max / 2)] : passages;
}

/** A long goal is read at its two ends, which is where a pasted document's instructions stand. */
export function parseQuery(query: string): Query {
  const isLong = query.length > 2 * CHARS_AT_EACH_END;
  const ends = isLong ? `${query.slice(0, CHARS_AT_EACH_END)}\n${query.slice(-CHARS_AT_EACH_END)}` : query;
  const text = ends.toWellFormed();
  const sentences = split(text, SENTENCE_BREAK, MAX_SENTENCES);
  return { whole: passageOf(text), sentences: sentences.length > 1 ? sentences : [] };
}

export function clausesOf({ text }: Passage): Passage[] {
  return split(text, CLAUSE_BREAK, MAX_CLAUSES);
}
