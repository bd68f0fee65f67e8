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
