import type { Command } from 'commander';
import { signAudit } from '../../auth/audit-file.js';
import { parseDeploymentKeys } from '../../auth/deployment-keys.js';
import { loadSettings } from '../../config/settings.js';
import { readTaskRecord } from '../../store/audit.js';
import { withDatabase } from '../database.js';
import { print } from '../output.js';
import { writeNew } from '../signing/files.js';

const fileFor = (taskId: string): string => `${taskId.replace(/[^\p{L}\p{N}]+/gu, '-').replace(/^-/, '')}.audit.json`;

async function exportTask(taskId: string, { out = fileFor(taskId) }: { out?: string }): Promise<void> {
  const [key] = parseDeploymentKeys(loadSettings().deploymentKeys);
  const record = await withDatabase((database) => readTaskRecord(database, taskId));
  await writeNew(out, signAudit(record, key));
  print({ taskId, file: out, signedBy: key.publicKey }, [`Wrote ${out}, signed by ${key.publicKey}`]);
}

export function defineExport(command: Command): void {
  command
    .description("write a task's record to a file, signed with the deployment key")
    .argument('<task>', 'a task ID')
    .option('--out <file>', 'default: the task ID with .audit.json')
    .action(exportTask);
}
