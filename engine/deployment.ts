// What a worker's config means for the rows that are there already, and what commands may read of that config.

import type { Setup } from '../config/setup.js';
import type { JsonObject } from '../protocol/json.js';
import { formatMoney } from '../protocol/money.js';
import { coversTool } from '../protocol/money-limits.js';
import { publishConfig, saveDefinitions } from '../store/configs.js';
import type { Sql } from '../store/database.js';
import { spendingByTool } from '../store/spending.js';
import type { Services } from './services.js';

/** For `unfreeze` and `limits`, which have the database and no config. */
export function publishSetup({ database, taskQueue, approvers, limits }: Services): Promise<void> {
  const entries = [...approvers.values()].map(({ key, keyId, ...approver }) => ({
    ...approver,
    publicKey: String(key.export({ type: 'spki', format: 'pem' })),
  }));
  return publishConfig(database.sql, taskQueue, { approvers: entries, limits });
}

export function rememberDefinitions({ database, catalog }: Services): Promise<void> {
  const mutating = [...catalog.values()].filter(({ effect }) => effect !== 'read');
  return saveDefinitions(
    database.sql,
    mutating.map(({ fingerprint, effect, schema }) => ({ fingerprint, effect, input: schema as JsonObject })),
  );
}

/** A tool that is renamed out of its limit's patterns leaves its spending behind, and the limit starts afresh. */
export async function uncoveredSpending(
  sql: Sql,
  { limits, catalog }: Pick<Setup, 'limits' | 'catalog'>,
): Promise<string[]> {
  const warnings: string[] = [];
  const narrow = limits.filter(({ tools }) => tools);
  for (const currency of new Set(narrow.map(({ max }) => max.currency))) {
    const ofCurrency = narrow.filter(({ max }) => max.currency === currency);
    const windowMs = Math.max(...ofCurrency.map((limit) => limit.windowMs));
    for (const { tool, amount } of await spendingByTool(sql, currency, windowMs)) {
      if (catalog.has(tool) || ofCurrency.some((limit) => coversTool(limit, tool))) continue;
      warnings.push(
        `The tool ${tool} is gone, and no limit with \`tools\` covers the ${formatMoney(amount)} that it moved lately. If it was renamed, add its old name to that limit's \`tools\`.`,
      );
    }
  }
  return warnings;
}
