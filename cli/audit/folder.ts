import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { problemsIn } from '../../audit/checks.js';
import { openAudit, openManifest } from '../../audit/file.js';
import {
  type AuditedEffect,
  MANIFEST_FILE,
  type Manifest,
  type PinnedApprover,
  TASK_FILE_ENDING,
} from '../../audit/record.js';
import { CountersignError, messageOf } from '../../protocol/errors.js';
import { limits } from '../../protocol/limits.js';
import { problemsOfFiles } from '../signing/documents.js';
import { readBytes } from '../signing/files.js';

export interface CheckedFolder {
  manifest: Manifest;
  problems: string[];
  effects: number;
  signatures: number;
  /** The tasks with a payment for which no approval was asked, and which went under no mandate. */
  unapproved: string[];
}

/** A mandate's signers have signed for its payments, and `problemsIn` holds each against the bounds. */
export const isUnsignedPayment = ({ amount, approvalId, mandateId }: AuditedEffect): boolean =>
  Boolean(amount) && !approvalId && !mandateId;

/**
 * Holds a period's files against its manifest, one file in memory at a time, and goes on past a problem so as to name
 * all.
 */
export async function checkFolder(
  folder: string,
  trustedKeys: string[],
  pinned?: PinnedApprover[],
): Promise<CheckedFolder> {
  const read = (name: string): Promise<Buffer> => readBytes(name, join(folder, name), limits.auditFileBytes);
  const names = new Set(await readdir(folder));
  if (!names.has(MANIFEST_FILE)) {
    throw new CountersignError(
      'refused',
      `${folder} has no ${MANIFEST_FILE}: it was removed, or the export did not finish.`,
    );
  }
  const manifest = openManifest(await read(MANIFEST_FILE), trustedKeys);
  const checked: CheckedFolder = { manifest, problems: [], effects: 0, signatures: 0, unapproved: [] };

  async function problemsOf({ file, signature }: Manifest['tasks'][number]): Promise<string[]> {
    if (!names.delete(file)) return [`It was left out: ${file} is missing.`];
    const record = openAudit(await read(file), trustedKeys);
    if (record.signature !== signature) return [`${file} is not the file that was exported with this manifest.`];
    checked.effects += record.effects.length;
    if (record.effects.some(isUnsignedPayment)) checked.unapproved.push(record.task.id);
    for (const { decisions } of record.requests) checked.signatures += decisions.length;
    return [...(await problemsIn(record, pinned)), ...(await problemsOfFiles(record, join(folder, file)))];
  }
  for (const task of manifest.tasks) {
    const problems = await problemsOf(task).catch((error: unknown) => [`${task.file}: ${messageOf(error)}`]);
    for (const problem of problems) checked.problems.push(`Task ${task.id}: ${problem}`);
  }
  for (const name of names) {
    // macOS puts a hidden `._` twin beside each file on a foreign disk.
    if (name.endsWith(TASK_FILE_ENDING) && !name.startsWith('.'))
      checked.problems.push(`${name} is not in the manifest.`);
  }
  return checked;
}
