// JSON that a person types. A reference that JSON would round is refused.
import { parseExactly } from '../../models/arguments.js';
import type { Json, JsonObject } from '../../protocol/json.js';
import { excerpt } from '../../protocol/text.js';
import { usageError } from '../options.js';

export function asValue(text: string): Json {
  try {
    return parseExactly(text);
  } catch {
    throw usageError(
      `Expected JSON such as {"id":"tr_1"}, with no key twice, and with text and long numbers in quotes. In a shell, that is '"text"'.`,
    );
  }
}

/** `FIELD=JSON`, added to the changes so far. */
export function asChange(text: string, earlier: JsonObject = {}): JsonObject {
  const [, field, value = ''] = /^\s*([^=]*[^=\s])\s*=(.*)$/s.exec(text) ?? [];
  if (!field) throw usageError(`Expected FIELD=JSON, such as 'amount="90.00"'.`);
  if (Object.hasOwn(earlier, field)) throw usageError(`"${excerpt(field)}" is set twice.`);
  return { ...earlier, [field]: asValue(value) };
}
