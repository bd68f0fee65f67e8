import { witnessStops } from '../engine/witness.js';
import { messageOf } from '../protocol/errors.js';
import { checkNamespace, publishedPublicKey, witnessName } from '../store/deployment.js';
import { anyUnwitnessed } from '../store/stops.js';
import type { Context } from './operation.js';

/** Workers empty the outbox of stops, but there may be none. A stop stands whether or not this succeeds. */
export async function witnessNow({ database, link, log }: Context): Promise<void> {
  const { sql } = database;
  const { env, taskQueue } = link.settings;
  try {
    if (!env.TEMPORAL_ADDRESS || !(await anyUnwitnessed(sql))) return;
    const { openWitness } = await import('../temporal/witness.js');
    await link.use(async (temporal) => {
      // Until a worker has bound the ledger, there is no witness, and nothing has been sent.
      if (!(await checkNamespace(sql, temporal.options.namespace))) return;
      const { marks, record } = openWitness(temporal, await witnessName(sql, taskQueue), () => publishedPublicKey(sql));
      await witnessStops(database, { witnessed: marks, witness: record });
    });
  } catch (error) {
    log.warn(
      { cause: messageOf(error) },
      'It is in force. Until a worker has witnessed it, a restore of the database could lose it.',
    );
  }
}
