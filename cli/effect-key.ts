import { CountersignError } from '../protocol/errors.js';
import type { Sql } from '../store/database.js';
import { type ListedEffect, listEffects } from '../store/effect-list.js';
import { usageError } from './options.js';

export function asKey(text: string): string {
  if (/^[\da-f]{12,64}$/i.test(text)) return text.toLowerCase();
  throw usageError('Expected 12 to 64 hex digits. `countersign effects --business-key KEY` finds them.');
}

export async function findEffect(sql: Sql, key: string): Promise<ListedEffect> {
  const [effect, other] = await listEffects(sql, { key, limit: 2 });
  if (!effect)
    throw new CountersignError('not_found', `The ledger has no effect ${key}. \`countersign effects\` lists them.`);
  if (!other) return effect;
  throw new CountersignError(
    'conflict',
    `Several keys start with ${key}. \`countersign effects --json\` has them whole.`,
  );
}
