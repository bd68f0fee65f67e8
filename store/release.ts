import { CountersignError } from '../protocol/errors.js';
import { DEFAULT_EXPIRY_MS, OPERATOR } from '../protocol/request.js';
import { excerpt } from '../protocol/text.js';
import { loadCallRows } from './call-rows.js';
import type { Database } from './database.js';
import { openRequest } from './requests.js';
import { withTask } from './tasks.js';

/** Opens the request that frees an applied effect's business key, and returns its ID. A worker puts it in the inbox. */
export function requestRelease(database: Database, taskId: string, key: string, reason: string): Promise<string> {
  return withTask(database, taskId, async (locked) => {
    const { call, effect, requests } = await loadCallRows(locked.sql, taskId, key);
    if (effect?.state !== 'applied') {
      const state = effect?.state.replace('_', ' ') ?? 'not in the ledger';
      throw new CountersignError('refused', `Only an applied effect can be released, and this one is ${state}.`);
    }
    const open = requests.find(({ outcome }) => outcome === null);
    if (open) throw new CountersignError('conflict', `Its release is already asked for, as ${open.id}.`);
    const { tool, args, preview, businessKey, payee, fence } = effect;
    const rules = effect.rules ?? OPERATOR;
    const id = await openRequest(locked, key, {
      kind: 'release',
      detail: `Approving says that this was undone, and lets it happen again. The reason given: ${excerpt(reason)}`,
      ...{ tool, args, preview, businessKey, payee, fence, definition: call.definition, amount: call.amount },
      policy: { approve: rules, reject: rules },
      expiresInMs: DEFAULT_EXPIRY_MS,
    });
    await locked.sql`update requests set unannounced = true where id = ${id}`;
    return id;
  });
}
