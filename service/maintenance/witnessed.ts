import type { Mark } from '../../protocol/witness.js';
import { witnessName } from '../../store/deployment.js';
import { newIncarnation } from '../../store/losses.js';
import type { Link } from '../../temporal/link.js';

/** The marks that the ledger must have. They are read far back if no worker has yet compared this database. */
export async function witnessed({ settings, sql, use }: Link): Promise<Mark[]> {
  const { farMarks, latestMarks } = await import('../../temporal/witness.js');
  const [name, isNew] = await Promise.all([witnessName(sql, settings.taskQueue), newIncarnation(sql)]);
  return use((temporal) => (isNew ? farMarks : latestMarks)(temporal, name));
}
