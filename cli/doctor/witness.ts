import { openWitness } from '../../activities/witness.js';
import type { Link } from '../../client/link.js';
import { checkWhole, lostTasks } from '../../store/losses.js';
import type { Verdict } from './finding.js';

/** Whether either store lacks what the other has. */
export async function storesAgree(link: Link): Promise<Verdict> {
  const marks = await link.use((temporal) => openWitness(temporal, link.settings.taskQueue).latest());
  await checkWhole(link.sql, marks);
  const lost = await lostTasks(link.sql);
  if (lost > 0) throw new Error(`Temporal has lost the workflows of ${lost} tasks. Run \`countersign recover\`.`);
  return 'the ledger has the latest sends, and no workflow is known to be lost';
}
