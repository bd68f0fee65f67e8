// Finds references in a bank's text. Banks cut them short, wrap them, group their characters and join them to other
// words, so only the ledger can tell where one starts.
import { groupBy } from '../protocol/groups.js';

export const REFERENCE_CHARS = 32;
/** 48 bits. ACH carries 15 characters, MT940's own field 16, and UK payments 18. */
const SHORTEST_PREFIX = 12;
const LONGEST_RUN = 256;

/** A word of hex digits, and the field of the text that holds it. */
export interface Word {
  hex: string;
  field: number;
}

/** What follows a place where a reference may start. */
interface Piece extends Word {
  /** How many of the piece's characters must match the start of a reference. */
  needs: number;
}

/** A whole idempotency key counts as its reference. */
const isWhole = (word: string): boolean => word.length === REFERENCE_CHARS || word.length === 2 * REFERENCE_CHARS;

function fieldAt(text: string, at: number): number {
  let field = 0;
  for (let tab = text.indexOf('\t'); tab >= 0 && tab < at; tab = text.indexOf('\t', tab + 1)) field++;
  return field;
}

/** The words that are long enough to be a reference, whole or cut. */
export function wordsIn(text: string): Word[] {
  return Array.from(text.matchAll(/[0-9a-f]{12,}/gi), ({ 0: word, index }) => ({
    hex: (isWhole(word) ? word.slice(0, REFERENCE_CHARS) : word).toLowerCase(),
    field: fieldAt(text, index),
  }));
}

export const wholeReferencesIn = (text: string): Word[] =>
  wordsIn(text).filter(({ hex }) => hex.length === REFERENCE_CHARS);

/** With no ledger at hand: whether a word is a whole reference, or mixes digits and letters as a cut one does. */
export function mayHoldReference(text: string): boolean {
  const withoutUuids = text.replace(/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/gi, ' ');
  return wordsIn(withoutUuids).some(({ hex }) => hex.length === REFERENCE_CHARS || /\d[a-f]+\d/.test(hex));
}

/** A cut reference starts a word, or follows letters such as `REF`. A whole one may start anywhere. */
function* piecesIn(text: string): Generator<Piece> {
  for (const run of text.matchAll(/[0-9a-f][0-9a-f\s\p{Cf}-]{11,}/giu)) {
    const spaced = run[0].slice(0, LONGEST_RUN);
    const words = spaced.match(/[0-9a-f]+/gi) ?? [];
    const joined = words.join('').toLowerCase();
    let start = 0;
    let end = 0;
    for (const word of words) {
      if (joined.length - start < SHORTEST_PREFIX) break;
      const index = spaced.indexOf(word, end);
      end = index + word.length;
      const joinedOn = /\p{L}/u.test(text[run.index + index - 1] ?? '');
      const letters = isWhole(word) && !joinedOn ? -1 : word.search(/\d|$/);
      const starts = Math.min(word.length, joined.length - start - SHORTEST_PREFIX + 1);
      for (let offset = 0; offset < starts; offset++) {
        const hex = joined.slice(start + offset, start + offset + REFERENCE_CHARS);
        const mayBeCut = offset <= letters;
        if (mayBeCut || (hex.length === REFERENCE_CHARS && (offset === 0 || /[a-f]/.test(hex)))) {
          yield { hex, field: fieldAt(text, run.index + index), needs: mayBeCut ? SHORTEST_PREFIX : REFERENCE_CHARS };
        }
      }
      start += word.length;
    }
  }
}

const prefixOf = (hex: string): string => hex.slice(0, SHORTEST_PREFIX);

function sharedLength(hex: string, reference: string): number {
  let length = 0;
  while (length < hex.length && hex[length] === reference[length]) length++;
  return length;
}

/** A place in a text that names a payment. `hex` is as much of the reference as stands there. */
export interface Mention<Named> extends Word {
  /** More than one if the reference was cut to where they agree. */
  named: Named[];
}

export class ReferenceIndex<Named extends { reference: string }> {
  readonly #byPrefix: Map<string, Named[]>;

  constructor(all: Iterable<Named>) {
    this.#byPrefix = groupBy(all, ({ reference }) => prefixOf(reference));
  }

  get(reference: string): Named | undefined {
    return this.#byPrefix.get(prefixOf(reference))?.find((each) => each.reference === reference);
  }

  /** The mentions of a text in which every long word is a known, whole reference. Most lines need no closer look. */
  #plainly(text: string): Mention<Named>[] | undefined {
    const words = wordsIn(text).filter(({ hex }) => hex.length >= REFERENCE_CHARS || /[a-f].*[a-f].*[a-f]/.test(hex));
    const mentions = words.flatMap(({ hex, field }) => {
      const known = this.get(hex);
      return known ? { hex, field, named: [known] } : [];
    });
    return words.length > 0 && mentions.length === words.length ? mentions : undefined;
  }

  mentionsIn(text: string): Mention<Named>[] {
    return (
      this.#plainly(text) ??
      [...piecesIn(text)].flatMap(({ hex, field, needs }) => {
        const fitting = this.#byPrefix.get(prefixOf(hex)) ?? [];
        const length = Math.max(0, ...fitting.map(({ reference }) => sharedLength(hex, reference)));
        if (length < needs) return [];
        const found = hex.slice(0, length);
        return { hex: found, field, named: fitting.filter(({ reference }) => reference.startsWith(found)) };
      })
    );
  }

  /** The first characters of any further reference that the text may hold. */
  prefixesToLookUp(text: string): string[] {
    return this.#plainly(text) ? [] : Array.from(piecesIn(text), ({ hex }) => prefixOf(hex));
  }
}
