// What the readers of all formats share: decoding, errors that name their place, and one budget of memory.

import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js';
import { CountersignError, messageOf } from '../protocol/errors.js';
import { limits } from '../protocol/limits.js';
import { excerpt } from '../protocol/text.js';

/** UTF-8, or what a byte order mark says. All that is compared is ASCII, so a misread name does no harm. */
export const decoderOf = (bytes: Uint8Array) => new TextDecoder(getBOMEncoding(bytes) ?? 'utf-8');

/** A slice would keep the whole text that it was cut from in memory. */
export const copied = <Text extends string | undefined>(text: Text): Text => (text ? structuredClone(text) : text);

/** Puts the place in front of whatever went wrong there. */
export function errorAt(place: string, error: unknown): Error {
  return new CountersignError('invalid_input', `${excerpt(place)}: ${excerpt(messageOf(error), 1500)}`);
}

export function within<Value>(place: string, work: () => Value): Value {
  try {
    return work();
  } catch (error) {
    throw errorAt(place, error);
  }
}

/** Each line with its number, however lines end. */
export function* linesIn(text: string): Generator<[number, string]> {
  const ends = /\r\n?|\n|$/g;
  for (let start = 0, number = 1; start < text.length; start = ends.lastIndex, number++) {
    const end = ends.exec(text)?.index ?? text.length;
    if (end - start > limits.tableLineChars) {
      throw new CountersignError('invalid_input', `line ${number} is longer than ${limits.tableLineChars} characters`);
    }
    yield [number, text.slice(start, end)];
  }
}

const MIB = 2 ** 20;

/** Counts what one run holds in memory, over all of its files. */
export class Budget {
  readonly #allowances = {
    files: { left: limits.statementFiles, stated: `${limits.statementFiles} files` },
    bytes: { left: limits.statementBytes, stated: `${limits.statementBytes / MIB} MiB of files, once unpacked` },
    statements: { left: limits.tableRows, stated: `${limits.tableRows} statements` },
    transactions: { left: limits.tableRows, stated: `${limits.tableRows} transactions` },
    text: { left: limits.statementTextBytes, stated: `${limits.statementTextBytes / MIB} MiB of text in transactions` },
  };

  spend(what: 'files' | 'bytes' | 'statements' | 'transactions' | 'text', count = 1): void {
    const allowance: { left: number; stated: string } = this.#allowances[what];
    allowance.left -= count;
    if (allowance.left < 0) throw new Error(`there are more than ${allowance.stated}: reconcile a shorter period`);
  }
}
