import { mkdir, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { Command } from 'commander';
import { signAudit, signManifest } from '../../audit/file.js';
import { MANIFEST_FILE, type Manifest, TASK_FILE_ENDING } from '../../audit/record.js';
import { type DeploymentKey, parseDeploymentKeys } from '../../auth/deployment-keys.js';
import { loadSettings, noRoute } from '../../config/settings.js';
import { CountersignError, messageOf } from '../../protocol/errors.js';
import type { FileRef } from '../../protocol/files.js';
import { hashOf } from '../../protocol/hash.js';
import { tenantOf } from '../../protocol/ids.js';
import { describePeriod, type Period } from '../../protocol/report.js';
import type { Mark } from '../../protocol/witness.js';
import {
  checkWhole,
  type Database,
  type Link,
  loadFile,
  readTaskRecord,
  tasksOfPeriod,
  withLedger,
  witnessed,
} from '../../service/maintenance/index.js';
import { usageError } from '../options.js';
import { note, print } from '../output.js';
import { checkPeriod, sinceOption, untilOption } from '../period.js';
import { folderBeside, saveFiles } from '../signing/documents.js';
import { writeNew } from '../signing/files.js';

type Options = Period & { tenant?: string; out?: string; files?: true };

const fileFor = (taskId: string): string =>
  taskId.replace(/[^\p{L}\p{N}]+/gu, '-').replace(/^-/, '') + TASK_FILE_ENDING;

/** Plain ASCII, and distinct even where a disk or an archive folds case or accents. */
const fileInFolder = (taskId: string): string =>
  fileFor(`${taskId.replace(/\W+/g, '-').slice(0, 60)}-${hashOf(taskId).slice(0, 16)}`);

async function bytesOf({ sql }: Database, taskId: string, { name, sha256 }: FileRef): Promise<Uint8Array> {
  const file = await loadFile(sql, tenantOf(taskId), sha256);
  if (file) return file.data;
  throw new CountersignError('conflict', `The file "${name}" was pruned during the export. Export again.`);
}

async function writeTask(
  database: Database,
  key: DeploymentKey,
  taskId: string,
  file: string,
  withFiles = false,
): Promise<string> {
  const record = await readTaskRecord(database, taskId);
  try {
    const { bytes, signature } = signAudit({ ...record, withFiles }, key);
    if (withFiles) await saveFiles(folderBeside(file), record.files, (each) => bytesOf(database, taskId, each));
    await writeNew(file, bytes);
    return signature;
  } catch (error) {
    throw error instanceof CountersignError ? new CountersignError(error.code, `${taskId}: ${error.message}`) : error;
  }
}

async function makeEmptyFolder(folder: string): Promise<void> {
  const names = await mkdir(folder, { recursive: true, mode: 0o700 })
    .then(() => readdir(folder))
    .catch((error: unknown) => {
      throw new CountersignError('invalid_input', `Cannot make the folder: ${messageOf(error)}. Check --out.`);
    });
  if (names.length > 0) throw new CountersignError('conflict', `${folder} is not empty. Name a new folder with --out.`);
}

async function exportPeriod(database: Database, key: DeploymentKey, options: Options, folder: string): Promise<void> {
  const { ids, deployment, exportedAt } = await tasksOfPeriod(database.sql, options);
  await makeEmptyFolder(folder);
  const tasks: Manifest['tasks'] = [];
  for (const id of ids) {
    const file = fileInFolder(id);
    tasks.push({ id, file, signature: await writeTask(database, key, id, join(folder, file), options.files) });
  }
  // The manifest vouches for no time that is still to come. It is written last, so half an export never verifies.
  const { since, until = exportedAt, tenant = null } = options;
  const end = new Date(Math.min(until.getTime(), exportedAt.getTime()));
  const period = { since: since?.toISOString() ?? null, until: end.toISOString() };
  const manifest = { deployment, tenant, ...period, exportedAt: exportedAt.toISOString(), tasks };
  await writeNew(join(folder, MANIFEST_FILE), signManifest(manifest, key).bytes);
  print({ folder, ...period, tasks: tasks.length, signedBy: key.publicKey }, [
    `Wrote ${folder}, signed by ${key.publicKey}`,
    `Tasks: ${tasks.length}, ${describePeriod({ since, until: end })}.`,
  ]);
}

/** An export needs no Temporal, so it goes on without the witness. */
async function marksOf(link: Link): Promise<Mark[]> {
  if (!link.settings.env.TEMPORAL_ADDRESS) return [];
  return witnessed(link).catch((error: unknown) => {
    note(`warning: A restore of the database could go unnoticed. ${messageOf(error)}`);
    return [];
  });
}

/** Until a worker has seen a restore, the rows would say that a paid task has no effects. */
function withWholeLedger<Result>(work: (database: Database) => Promise<Result>): Promise<Result> {
  return withLedger(async (database, link) => {
    await checkWhole(database.sql, await marksOf(link));
    return work(database);
  });
}

async function run(taskId: string | undefined, options: Options): Promise<void> {
  const { since, until, tenant, out } = options;
  const currentKey = (): DeploymentKey => {
    const settings = loadSettings();
    if (settings.url && !settings.database) throw noRoute('DATABASE_URL');
    return parseDeploymentKeys(settings.deploymentKeys)[0];
  };
  if (taskId === undefined) {
    if (!(since || until) || !out) throw usageError('Name a task, or give a period with --since, --until and --out.');
    checkPeriod(options);
    const key = currentKey();
    return withWholeLedger((database) => exportPeriod(database, key, options, out));
  }
  if (since || until || tenant) throw usageError('Name a task or a period, and not both.');
  const key = currentKey();
  const file = out ?? fileFor(taskId);
  await withWholeLedger((database) => writeTask(database, key, taskId, file, options.files));
  print({ taskId, file, signedBy: key.publicKey }, [`Wrote ${file}, signed by ${key.publicKey}`]);
}

export function defineExport(command: Command): void {
  command
    .description("write a task's record to a file, or a period's to a folder, signed with the deployment key")
    .argument('[task]', 'a task ID')
    .addOption(sinceOption())
    .addOption(untilOption())
    .option('--tenant <tenant>', "only this tenant's tasks of the period")
    .option('--out <path>', 'the folder for a period; for a task, default: its ID with .audit.json')
    .option('--files', "also write the tasks' documents, into the folder `files` beside their records")
    .action(run);
}
