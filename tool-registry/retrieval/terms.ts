// Cuts text into the terms that are indexed, and a query into its sentences and clauses.

import { stem } from 'porter2';

const STOP_WORDS = new Set(
  `a about above after again all also am an and any are as at be because been before being below between both but by
  can could d did do does doing down during each else few for from further had has have having he her here hers him his
  how i if in into is it its just ll m me more most my myself no nor not now of off on once only or other our ours out
  over own re s same she should so some such t than that the their theirs them then there these they this those through
  to too under until up ve very was we were what when where which while who whom why will with would you your yours
  hello hey hi kindly like need please thank thanks want`.split(/\s+/),
);

/** Porter2 leaves "-ment" on a short verb, and "pay the invoice" must find `create_payment`. */
const VERB_STEMS = new Map([
  ['payment', 'pay'],
  ['settlement', 'settl'],
  ['shipment', 'ship'],
]);

const ACCENTS = /[\u0300-\u036f]/g;

export function splitCamelCase(text: string): string {
  return text
    .normalize('NFKC')
    .replace(/(\p{Ll})(\p{Lu})/gu, '$1 $2')
    .replace(/(\p{Lu})(\p{Lu}\p{Ll}{2})/gu, '$1 $2');
}

/** Lower-case words without accents or stop words. `getHTTPStatus` and `get_http_status` give the same three. */
export function wordsOf(text: string): string[] {
  const plain = splitCamelCase(text).toLowerCase().normalize('NFD').replace(ACCENTS, '').normalize();
  return (plain.match(/[\p{L}\p{M}\p{N}]+/gu) ?? []).filter((word) => !STOP_WORDS.has(word));
}

export function termsOf(text: string): string[] {
  return wordsOf(text)
    .map((word) => stem(word))
    .map((term) => VERB_STEMS.get(term) ?? term);
}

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
