// A task's files on disk: those that `show` saves, and those beside an audit file.
import { mkdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { AuditRecord } from '../../audit/record.js';
import { CountersignError, messageOf } from '../../protocol/errors.js';
import { endingOf, type FileRef, sha256Of } from '../../protocol/files.js';
import { limits } from '../../protocol/limits.js';
import { readBytes, writeNew } from './files.js';

/** The name is a stranger's, so it can choose neither the folder nor the program that opens it. */
function pathFor(folder: string, { name, type, sha256 }: FileRef): string {
  const stem = name.replace(/\.\w{1,5}$/, '').replace(/\W+/g, '-');
  return join(folder, `${`${stem.slice(0, 60)}-${sha256.slice(0, 12)}`.replace(/^-+/, '')}.${endingOf(type)}`);
}

const holds = async (path: string, { sha256 }: FileRef): Promise<boolean> =>
  (await sha256Of(await readBytes(path, path, limits.fileBytes))) === sha256;

/** Saves the files and returns their paths. A file that is there already is left as it is. */
export async function saveFiles(
  folder: string,
  files: FileRef[],
  load: (file: FileRef) => Promise<Uint8Array>,
): Promise<string[]> {
  for (const file of files) {
    const path = pathFor(folder, file);
    if (await holds(path, file).catch(() => false)) continue;
    await mkdir(folder, { recursive: true, mode: 0o700 }).catch((error: unknown) => {
      throw new CountersignError('invalid_input', `Cannot make the folder: ${messageOf(error)}.`);
    });
    await writeNew(path, await load(file), 'Name another folder.');
  }
  return files.map((file) => pathFor(folder, file));
}

export const folderBeside = (auditFile: string): string => join(dirname(auditFile), 'files');

/** Holds the files that were exported with a record against the hashes that were signed. */
export async function problemsOfFiles({ files = [], withFiles }: AuditRecord, auditFile: string): Promise<string[]> {
  const problems: string[] = [];
  for (const file of withFiles ? files : []) {
    const path = pathFor(folderBeside(auditFile), file);
    const same = await holds(path, file).catch(() => undefined);
    if (!same) problems.push(`File "${file.name}": ${path} ${same === false ? 'was changed' : 'is missing'}.`);
  }
  return problems;
}
