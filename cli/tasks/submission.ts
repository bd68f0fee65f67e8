import { checkExact } from '../../models/arguments.js';
import { CountersignError, messageOf } from '../../protocol/errors.js';
import { excerpt } from '../../protocol/text.js';
import { checkInput } from '../../protocol/work.js';
import type { Service } from '../../service/local.js';
import { mintDevToken } from '../dev/folder.js';
import { usageError } from '../options.js';

export function parseInput(text: string, option = '--input'): unknown {
  try {
    const input: unknown = JSON.parse(text);
    // Nesting is checked before the exact parser, which goes down by recursion.
    checkInput(input);
    checkExact(text);
    return input;
  } catch (error) {
    if (error instanceof CountersignError) throw error;
    throw usageError(
      `${option} ${error instanceof SyntaxError ? 'is not JSON' : 'is ambiguous'}: ${excerpt(messageOf(error))}`,
    );
  }
}

export async function tokenFor({ settings }: Service, given: string | undefined): Promise<string> {
  const token = given ?? settings.env.COUNTERSIGN_TOKEN ?? (await mintDevToken());
  if (token !== undefined) return token.trim();
  throw new CountersignError(
    'refused',
    'There is no token. Pass --token, set COUNTERSIGN_TOKEN, or run this beside `countersign dev`.',
  );
}
