import { existsSync } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { Connection } from '@temporalio/client';
import { CountersignError } from '../protocol/errors.js';
import { causeOf, condaBinDir, onPath, run, userCacheDir } from './install.js';
import { choosePort, endServer, LOOPBACK, type LocalService, type StartContext, startServer } from './server.js';

const CLI_VERSION = '1.7.0';

const ADVICE =
  'Run `brew install temporal` or `conda install -c conda-forge temporalio-cli`, or set TEMPORAL_ADDRESS to a server.';

const TUNING = [
  // By default the server takes about 50 ms to hand out each workflow task and activity.
  ['--dynamic-config-value', 'history.transferProcessorMaxPollRPS=1000'],
  ['--dynamic-config-value', 'system.enableActivityEagerExecution=true'],
  // By default no timer fires in under a second.
  ['--dynamic-config-value', 'history.timerProcessorMaxTimeShift="100ms"'],
  // By default a workflow that has just closed takes half a minute to delete.
  ['--dynamic-config-value', 'history.transferProcessorEnsureCloseBeforeDelete=false'],
  // Without the next three, a task queue ignores priority and serves tenants in the order of arrival.
  ['--dynamic-config-value', 'matching.useNewMatcher=true'],
  ['--dynamic-config-value', 'matching.enableFairness=true'],
  ['--dynamic-config-value', 'matching.enableMigration=true'],
  ['--sqlite-pragma', 'journal_mode=WAL'],
  ['--sqlite-pragma', 'synchronous=NORMAL'],
].flat();

/** One machine gains nothing from four partitions of each queue, and tenants take turns only within one. */
const ONE_PARTITION = [
  ['--dynamic-config-value', 'matching.numTaskqueueReadPartitions=1'],
  ['--dynamic-config-value', 'matching.numTaskqueueWritePartitions=1'],
].flat();

/** The SDK downloads only as part of starting a server, whose banner must not reach our stdout. */
const DOWNLOAD_SCRIPT = `
  const [, sdk, downloadDir, version] = process.argv;
  const server = { executable: { type: 'cached-download', downloadDir, version }, startupTimeout: '60s' };
  require(sdk).TestWorkflowEnvironment.createLocal({ server })
    .then((started) => started.teardown())
    .catch((error) => { console.error(error.message); process.exitCode = 1; });
`;

/** The path of the `temporal` CLI: from PATH, else from conda-forge, else downloaded by Temporal's SDK. */
export async function findTemporalCli(onProgress?: (line: string) => void): Promise<string> {
  const cacheDir = userCacheDir();
  const downloaded = join(cacheDir, `temporal-v${CLI_VERSION}`);
  const installed = [...onPath('temporal'), downloaded].find((path) => existsSync(path));
  if (installed) return installed;

  const cli = { name: 'temporalio-cli', version: CLI_VERSION, cacheDir, advice: ADVICE };
  const binDir = await condaBinDir(cli, onProgress);
  if (binDir) return join(binDir, 'temporal');

  onProgress?.(`Downloading the Temporal CLI ${CLI_VERSION} into ${cacheDir} (once)`);
  await download(cacheDir);
  return downloaded;
}

export async function startTemporal(
  { dataDir, onProgress }: StartContext,
  { ui }: { ui?: boolean },
): Promise<{ service: LocalService; address: string; uiUrl: string | undefined }> {
  const tracked = { name: 'temporal', dataDir };
  await endServer(tracked);

  const cli = await findTemporalCli(onProgress);
  const port = await choosePort(dataDir, 'temporal');
  const uiPort = ui ? await choosePort(dataDir, 'temporal-ui') : undefined;
  const address = `${LOOPBACK}:${port}`;
  const uiUrl = uiPort ? `http://${LOOPBACK}:${uiPort}` : undefined;

  // The server makes its schema only in a new file, so it cannot use one whose first start was interrupted.
  const database = join(dataDir, 'temporal.db');
  const unfinished = `${database}-unfinished`;
  if (existsSync(unfinished)) for (const suffix of ['', '-wal', '-shm']) await rm(database + suffix, { force: true });
  // Release 1's data files have four partitions, and whatever is queued in the other three would never be read.
  const onePartition = `${database}-one-partition`;
  if (!existsSync(database)) for (const marker of [unfinished, onePartition]) await writeFile(marker, '');

  onProgress?.(`Starting Temporal on ${address}`);
  const service = await startServer({
    ...tracked,
    command: [
      [cli, 'server', 'start-dev'],
      ['--ip', LOOPBACK],
      ['--port', String(port)],
      ['--db-filename', database],
      TUNING,
      existsSync(onePartition) ? ONE_PARTITION : [],
      uiPort ? ['--ui-port', String(uiPort)] : ['--headless'],
    ].flat(),
    env: { ...process.env, TEMPORAL_VERSION_CHECK_DISABLED: '1' },
    probe: () => probe(address, uiUrl),
  });
  await rm(unfinished, { force: true });
  return { service, address, uiUrl };
}

async function probe(address: string, uiUrl: string | undefined): Promise<void> {
  const connection = Connection.lazy({ address, interceptors: [] });
  try {
    await connection.withDeadline(Date.now() + 5000, () =>
      connection.workflowService.listWorkflowExecutions({ namespace: 'default', pageSize: 1 }),
    );
  } finally {
    await connection.close();
  }
  if (!uiUrl) return;
  // The UI serves its page before it has reached the server, so its API is asked.
  const { ok, status } = await fetch(`${uiUrl}/api/v1/namespaces/default`, { signal: AbortSignal.timeout(5000) });
  if (!ok) throw new Error(`The UI answers ${status}.`);
}

async function download(cacheDir: string): Promise<void> {
  try {
    await mkdir(cacheDir, { recursive: true });
    const sdk = createRequire(import.meta.url).resolve('@temporalio/testing');
    await run(process.execPath, ['--input-type=commonjs', '--eval', DOWNLOAD_SCRIPT, sdk, cacheDir, `v${CLI_VERSION}`]);
  } catch (error) {
    const message = `The Temporal CLI is not installed, and its download failed: ${causeOf(error)}. ${ADVICE}`;
    throw new CountersignError('unavailable', message, { cause: error });
  }
}
