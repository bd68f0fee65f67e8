import { activityInfo } from '@temporalio/activity';
import { verifyDecision } from '../auth/decision.js';
import { type Judged, judge, refused } from '../engine/requests/judge.js';
import type { Services } from '../engine/services.js';
import type { Activities } from '../protocol/messages.js';
import { recordRefusals } from '../store/decisions.js';
import { findTask, withTask } from '../store/tasks.js';

/** Judges what arrived by signal. A bad signature costs no transaction. */
export const judgeDecisions =
  ({ database, approvers }: Services): Activities['judgeDecisions'] =>
  async ({ taskId, decisions }) => {
    const { workflowExecution, activityId } = activityInfo();
    const admitted = await findTask(database.sql, taskId);
    const judged: (Judged & { jws: string })[] = [];
    for (const [index, jws] of decisions.entries()) {
      const verified = admitted ? await verifyDecision(jws, approvers) : { problem: 'The task has no requests yet.' };
      const delivery = `${workflowExecution?.runId}/${activityId}/${index}`;
      const result =
        'problem' in verified
          ? refused(verified.problem)
          : await withTask(database, taskId, (locked) => judge(locked, approvers, { ...verified, jws, delivery }));
      judged.push({ ...result, jws });
    }
    const refusals = judged.filter(({ receipt }) => !receipt.counted);
    if (refusals.length > 0) await recordRefusals(database.sql, taskId, refusals);
    return { receipts: judged.map(({ receipt }) => receipt), changed: judged.flatMap(({ change }) => change ?? []) };
  };
