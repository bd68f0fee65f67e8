import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import type { Link } from '../../client/link.js';
import { pendingRequests } from '../../client/requests.js';
import { findEffect } from '../../engine/queries/effects.js';
import { requestRelease } from '../../engine/requests/release.js';
import { messageOf } from '../../protocol/errors.js';
import { checkLabel } from '../../protocol/ids.js';
import { withDatabase } from '../database.js';
import { asKey } from '../effect-key.js';
import { withLink } from '../link.js';
import { byOption, usageError } from '../options.js';
import { note, print } from '../output.js';
import { answerLines, indented } from '../tasks/status-text.js';

const INBOX_DEADLINE_MS = 8000;
const INBOX_POLL_MS = 200;

async function reachesInbox(link: Link, tenant: string, requestId: string): Promise<boolean> {
  for (const started = Date.now(); Date.now() - started < INBOX_DEADLINE_MS; await sleep(INBOX_POLL_MS)) {
    if ((await pendingRequests(link, { tenant, kind: 'release' })).some(({ id }) => id === requestId)) return true;
  }
  return false;
}

async function release(prefix: string, { reason, by }: { reason: string; by: string }): Promise<void> {
  if (!reason.trim()) throw usageError('--reason must say how the effect was undone');
  checkLabel('name of whoever asks', by);
  const { key, tenant, requestId } = await withDatabase(async (database) => {
    const effect = await findEffect(database.sql, prefix);
    return { ...effect, requestId: await requestRelease(database, effect.taskId, effect.key, reason, by) };
  });
  // The request is stored by now, so a Temporal that is away does not make this a failure.
  const inInbox = await withLink((link) => reachesInbox(link, tenant, requestId)).catch((error: unknown) => {
    note(messageOf(error));
    return false;
  });
  print({ requestId, key, inInbox }, [
    `Opened ${requestId}. The business key stays taken until it is approved:`,
    ...indented(answerLines('release', requestId)),
  ]);
  if (!inInbox) note('It is not in the inbox yet. A worker puts it there: check that one is running.');
}

export function defineRelease(command: Command): void {
  command
    .description('ask approvers to free the business key of an effect that was undone outside')
    .argument('<key>', "the effect's key, or its first 12 digits", asKey)
    .requiredOption('--reason <text>', 'how it was undone, for the approvers')
    .addOption(byOption())
    .action(release);
}
