// Brings the entries of signed lists before the judge, many in one transaction.

import pMap from 'p-map';
import { chunksOf } from '../../protocol/groups.js';
import { concludeList, openLists, unjudgedIn } from '../../store/decision-lists.js';
import type { Services } from '../services.js';
import { forgetListsBut, openList } from './evidence.js';
import { judgeDecisions, judgeTogether } from './judge.js';

const GROUP_SIZE = 250;
/** PostgreSQL writes one group while this process weighs the next. */
const GROUPS_AT_ONCE = 3;

async function judgeList(services: Services, id: string): Promise<void> {
  const { sql } = services.database;
  const [list, deliveries] = await Promise.all([openList(sql, id), unjudgedIn(sql, id)]);
  if (!list) return;
  // Any other verdict may change the ledger or end its task, which the next entry must see.
  const inBulk = list.entries.every(({ verdict }) => verdict === 'approve' || verdict === 'reject');
  let progressed = false;
  try {
    await pMap(
      chunksOf(deliveries, inBulk ? GROUP_SIZE : 1),
      async (group) => {
        const { judged, behind } = await judgeTogether(services, group);
        progressed ||= judged > 0;
        for (const taskId of behind) await judgeDecisions(services, { taskId, requestIds: [] });
      },
      { concurrency: inBulk ? GROUPS_AT_ONCE : 1, stopOnError: false },
    );
  } finally {
    await concludeList(sql, id, progressed);
  }
}

/**
 * Judges the open lists, oldest first. Any number of workers may do so at once, and each goes on where another has
 * stopped.
 */
export async function judgeLists(services: Services): Promise<void> {
  const ids = await openLists(services.database.sql);
  await pMap(ids, (id) => judgeList(services, id), { concurrency: 1, stopOnError: false }).finally(() =>
    forgetListsBut(ids),
  );
}
