import { existsSync } from 'node:fs';
import type { Command } from 'commander';
import { newDeploymentSecret, parseDeploymentKeys } from '../../auth/deployment-keys.js';
import type { Config } from '../../config/define.js';
import { devFolder, type Environment, loadSettings } from '../../config/settings.js';
import { choosePort, LOOPBACK } from '../../local/server.js';
import { type LocalServices, startServices } from '../../local/services.js';
import { CountersignError, messageOf } from '../../protocol/errors.js';
import { linkWithKey } from '../../protocol/links.js';
import { prepareDoor } from '../../server/door.js';
import { inboxListener } from '../../server/inbox.js';
import { withLink } from '../../service/maintenance/index.js';
import { migrateBoth } from '../../service/maintenance/migrate.js';
import { assembleWorker } from '../../workers/assemble.js';
import { createLogger } from '../../workers/log.js';
import { installRuntime } from '../../workers/runtime.js';
import { lasting, makeDevFolder, openDevIssuer, writeDevSettings } from '../dev/folder.js';
import { checkOwnership, recordOwnership } from '../dev/ownership.js';
import { loadProject, type Project, scopesOf, withApprover } from '../dev/project.js';
import { fields } from '../format.js';
import { configOption } from '../options.js';
import { note, print } from '../output.js';
import { listen, listenForStop, type Stopping, serveUntil } from '../serving.js';

interface Options {
  config?: string;
  worker: boolean;
}

// This variable would hide the settings that `dev` writes from `dev` itself.
delete process.env.COUNTERSIGN_URL;

/** What the user has set. The file that an earlier run wrote is no part of it. */
const { env: configured } = loadSettings(process.env);

/** With no worker the config only gives tokens their scopes, so a missing or broken one stops nothing. */
async function projectFor({ config, worker }: Options): Promise<Project | undefined> {
  if (worker || config) return loadProject(config);
  if (!existsSync('countersign.config.ts')) return undefined;
  return loadProject(config).catch((error: unknown) => {
    note(`Tokens get no scopes. ${messageOf(error)}`);
    return undefined;
  });
}

/** All that a command in another terminal needs to find this run. */
function settingsFor({ temporalAddress, databaseUrl, uiUrl }: LocalServices): Environment {
  const ownSecret = configured.COUNTERSIGN_DEPLOYMENT_KEYS
    ? undefined
    : lasting('deployment.secret', newDeploymentSecret);
  return {
    TEMPORAL_ADDRESS: temporalAddress,
    TEMPORAL_NAMESPACE: configured.TEMPORAL_NAMESPACE,
    DATABASE_URL: databaseUrl,
    COUNTERSIGN_DATABASE_SCHEMA: configured.COUNTERSIGN_DATABASE_SCHEMA,
    COUNTERSIGN_UI_URL: uiUrl ?? configured.COUNTERSIGN_UI_URL,
    COUNTERSIGN_TASK_QUEUE: configured.COUNTERSIGN_TASK_QUEUE,
    COUNTERSIGN_TENANT_CLAIM: configured.COUNTERSIGN_TENANT_CLAIM,
    COUNTERSIGN_DEV: 'true',
    COUNTERSIGN_DEPLOYMENT_KEYS: ownSecret,
    COUNTERSIGN_PUBLIC_KEY: parseDeploymentKeys(ownSecret ?? configured.COUNTERSIGN_DEPLOYMENT_KEYS)[0].publicKey,
  };
}

function announce(
  { temporalAddress, uiUrl, databaseUrl, temporal, postgres }: LocalServices,
  { url, inboxUrl }: { url: string; inboxUrl: string },
  hint: string,
): void {
  print({ temporalAddress, uiUrl: uiUrl ?? null, databaseUrl, url, inboxUrl }, [
    ...fields({
      Temporal: temporal ? temporalAddress : `${temporalAddress}, from TEMPORAL_ADDRESS`,
      'Temporal UI': uiUrl,
      PostgreSQL: postgres ? new URL(databaseUrl).host : 'from DATABASE_URL',
      'HTTP door': url,
      Inbox: inboxUrl,
    }),
    hint,
  ]);
}

function hintFor(served: Config | undefined): string {
  if (!served) {
    return 'Ready, with no worker. Start one in this folder with `countersign worker`. It needs `identity` in the config, and tasks need its tokens.';
  }
  const agent = served.agents?.[0]?.name;
  const command = agent ? `run ${agent} "your goal"` : 'call TOOL --args JSON --id ID';
  return `Ready. In another terminal, in this folder: countersign ${command} --wait`;
}

function unlessStopped({ asked }: Stopping): void {
  if (asked) throw new CountersignError('unavailable', 'Stopped before it was ready.');
}

async function dev(options: Options): Promise<void> {
  const stopping = listenForStop(() => note('Stopping. Press Ctrl-C again to end at once.'));
  const log = createLogger(configured.COUNTERSIGN_LOG_LEVEL ?? 'warn');
  const project = await projectFor(options);
  await checkOwnership(configured, project?.config);
  unlessStopped(stopping);
  makeDevFolder();
  const given = { temporalAddress: configured.TEMPORAL_ADDRESS, databaseUrl: configured.DATABASE_URL };
  const services = await startServices({ ...given, dataDir: devFolder(), ui: true, onProgress: note });
  try {
    unlessStopped(stopping);
    writeDevSettings(settingsFor(services));
    await withLink(migrateBoth);
    await withLink((link) => recordOwnership(link, configured));
    const issuer = openDevIssuer(scopesOf(project?.tools ?? []));
    const inboxPort = await choosePort(devFolder(), 'inbox');
    // Browsers make no passkey for an IP address.
    const origin = `http://localhost:${inboxPort}`;
    const page = await listen({ host: LOOPBACK, port: inboxPort });
    const served = project && options.worker ? withApprover(project, origin) : undefined;
    const config = served?.config;
    const door = await prepareDoor({ config: config ?? project?.config ?? {}, log }, { issuer, inbox: origin });
    const { server, bound } = await listen(
      { host: LOOPBACK, port: await choosePort(devFolder(), 'http') },
      door.listener,
    );
    const url = `http://${bound}`;
    page.server.unref().on('request', inboxListener({ door: url, standIn: served?.standIn }));
    if (config) installRuntime(log);
    const worker = config && (await assembleWorker({ config, log }, issuer));
    const inboxUrl = served?.standIn ? linkWithKey(origin, served.standIn.privateKey) : origin;
    announce(services, { url, inboxUrl }, hintFor(config));
    await serveUntil(stopping, worker);
    page.server.close().closeAllConnections();
    await door.close(server);
  } finally {
    await services.stop();
  }
}

export function define(command: Command): void {
  command.addOption(configOption()).option('--no-worker', 'run the servers only').action(dev);
}
