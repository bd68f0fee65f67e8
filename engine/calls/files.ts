// The files that a handler returns.

import { CountersignError, messageOf } from '../../protocol/errors.js';
import { checkFiles, type NewFile, refOf } from '../../protocol/files.js';
import type { CallResult } from '../../protocol/task.js';
import { loadCallRows } from '../../store/call-rows.js';
import { finishCall } from '../../store/calls.js';
import { attachFiles } from '../../store/files.js';
import { withTask } from '../../store/tasks.js';
import { isSuccess } from '../../tool-registry/outcome.js';
import type { Invoked, Job } from './invoke.js';

export const filesIn = (value: unknown): NewFile[] | undefined =>
  isSuccess(value) && 'files' in value ? value.files : undefined;

/** Ends a read with its files. If one cannot be kept the read fails, so that the model never takes a part for the whole. */
export async function finishWithFiles(job: Job, result: CallResult, given: NewFile[], ms: number): Promise<void> {
  const { database } = job.services;
  const { key } = job.call;
  try {
    const files = await checkFiles(given);
    await withTask(database, job.task.id, async ({ sql, task }) => {
      // Another attempt may have ended the call, with other files.
      const { call } = await loadCallRows(sql, task.id, key);
      if (call.status || call.delegating) return;
      await attachFiles(sql, task, files, key);
      await finishCall(sql, key, { ...result, files: files.map(refOf) }, ms);
    });
  } catch (error) {
    if (!(error instanceof CountersignError) || error.code !== 'invalid_input') throw error;
    await finishCall(database.sql, key, { status: 'failed', message: error.message }, ms);
  }
}

/** Stores a send's files only after the send has been recorded, because a payment must not fail on its receipt. */
export async function keepReceipts({ services, task, call }: Job, invoked: Invoked): Promise<void> {
  const given = 'value' in invoked && filesIn(invoked.value);
  if (!given) return;
  try {
    const files = await checkFiles(given);
    await withTask(services.database, task.id, (locked) => attachFiles(locked.sql, locked.task, files, call.key));
  } catch (error) {
    services.log.error({ taskId: task.id, key: call.key, cause: messageOf(error) }, "A send's files were not kept.");
  }
}
