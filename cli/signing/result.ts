import { parseExactly } from '../../models/arguments.js';
import type { Json } from '../../protocol/json.js';
import { usageError } from '../options.js';

/** What a person says the provider answered. A reference that JSON would round is refused. */
export function asResult(text: string): Json {
  try {
    return parseExactly(text);
  } catch {
    throw usageError('Expected JSON such as {"id":"tr_1"}, with no key twice and with long numbers in quotes.');
  }
}
