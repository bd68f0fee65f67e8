import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DefaultLogger, makeTelemetryFilterString, Runtime } from '@temporalio/worker';
import { newApproverKey, standInFor } from '../auth/approver-keys.js';
import { newDeploymentSecret, parseDeploymentKeys } from '../auth/deployment-keys.js';
import { mintToken } from '../auth/identity.js';
import { type Client, createClient } from '../client/client.js';
import type { ApproverEntry, Config } from '../config/define.js';
import { loadSettings } from '../config/settings.js';
import { type LocalServices, startServices } from '../local/services.js';
import type { Identity } from '../protocol/identity.js';
import { linkWithKey } from '../protocol/links.js';
import { createDatabase, migrate } from '../store/schema.js';
import { addSearchAttributes } from '../temporal/attributes.js';
import { createLink } from '../temporal/link.js';
import { createWorker } from '../workers/create.js';
import type { Worker, WorkerOptions } from '../workers/worker.js';

export interface StackOptions {
  /** Also serves the Temporal UI. */
  ui?: boolean;
  /** Servers that already run. The stack makes a namespace and a database of its own in them. */
  servers?: { temporalAddress: string; databaseUrl: string };
  /** Hears what is being installed or started. */
  onProgress?: (line: string) => void;
}

export interface Stack extends Pick<LocalServices, 'uiUrl' | 'databaseUrl' | 'temporal' | 'postgres'> {
  /** The variables that point the CLI or a child process at this stack. */
  env: Record<string, string>;
  /** For the config's `identity`. This issuer verifies what `token` mints. */
  identity: { issuer: string; audience: string; secret: string };
  /** By default for the subject `test-user` of the tenant `acme`, with no scopes. */
  token(caller?: Partial<Identity>): Promise<string>;
  /** With a door's `url`, the client gets only that URL and the token, as a remote caller would. */
  client<Of extends Config = Config>(through?: { url: string; token?: string }): Client<Of>;
  /** Serves the HTTP door in this process, and returns its URL. A config with no `identity` gets the stack's. */
  serve(
    config?: Pick<Config, 'identity' | 'approvers' | 'inbox'>,
    options?: Pick<WorkerOptions, 'env' | 'log'>,
  ): Promise<string>;
  /**
   * Serves the inbox, and a door that admits it. With `signer`, the page signs as them with a key that `url` holds, and
   * `approvers` has their entry for the worker's config. Otherwise it asks for real passkeys.
   */
  serveInbox(
    signer?: Omit<ApproverEntry, 'publicKey' | 'passkey'>,
  ): Promise<{ url: string; approvers: ApproverEntry[] }>;
  /** Runs a worker in this process. A config with no `identity` gets the stack's. */
  startWorker(config: Config, options?: Omit<WorkerOptions, 'config'>): Promise<Worker>;
  /** Ends all that the stack started, and deletes its servers' data. */
  stop(): Promise<void>;
}

export interface TestApprover {
  /** For the config's `approvers`. */
  entry: ApproverEntry;
  /** PKCS#8 PEM text, for `client.decide` or for a file to pass as `--key`. */
  key: string;
}

/** An approver with a new key. By default they hold the roles `approver` and `operator` in every tenant. */
export function testApprover(entry: Partial<Omit<ApproverEntry, 'publicKey'>> = {}): TestApprover {
  const { privateKey, publicKey } = newApproverKey();
  return {
    entry: { subject: 'test-approver', roles: ['approver', 'operator'], tenants: ['*'], ...entry, publicKey },
    key: privateKey,
  };
}

/** Temporal's runtime would otherwise log every change of state, and take over the process's signals. */
function quietenRuntime(): void {
  const logging = { filter: makeTelemetryFilterString({ core: 'ERROR', other: 'ERROR' }), forward: {} };
  try {
    Runtime.install({ logger: new DefaultLogger('ERROR'), shutdownSignals: [], telemetryOptions: { logging } });
  } catch {
    // The runtime is installed already, and whoever did that has chosen.
  }
}

async function prepare(
  services: LocalServices,
  shared: boolean,
): Promise<Record<string, string> & { DATABASE_URL: string }> {
  const name = `test_${randomBytes(6).toString('hex')}`;
  const secret = newDeploymentSecret();
  const temporal = { TEMPORAL_ADDRESS: services.temporalAddress, TEMPORAL_NAMESPACE: shared ? name : 'default' };
  const databaseUrl = shared ? await createDatabase(services.databaseUrl, name) : services.databaseUrl;
  const link = createLink(loadSettings(temporal));
  try {
    const namespace = { namespace: name, workflowExecutionRetentionPeriod: { seconds: 86_400 as never } };
    if (shared) await link.use(({ workflowService }) => workflowService.registerNamespace(namespace));
    await Promise.all([addSearchAttributes(link), migrate(databaseUrl)]);
  } finally {
    await link.close();
  }
  return {
    ...temporal,
    DATABASE_URL: databaseUrl,
    COUNTERSIGN_DEPLOYMENT_KEYS: secret,
    COUNTERSIGN_PUBLIC_KEY: parseDeploymentKeys(secret)[0].publicKey,
    COUNTERSIGN_LOG_LEVEL: process.env.COUNTERSIGN_LOG_LEVEL ?? 'error',
  };
}

/** A real Temporal and a real PostgreSQL on loopback, migrated and with keys of their own. */
export async function startStack({ ui, servers, onProgress }: StackOptions = {}): Promise<Stack> {
  const dataDir = await mkdtemp(join(tmpdir(), 'countersign-'));
  const closers: (() => Promise<unknown>)[] = [() => rm(dataDir, { recursive: true, force: true })];
  const stop = async (): Promise<void> => {
    for (const close of closers.splice(0).reverse()) await close().catch(() => {});
  };
  try {
    const services = await startServices({ dataDir, ui, onProgress, ...servers });
    closers.push(services.stop);
    const env = await prepare(services, servers !== undefined);
    const identity = {
      issuer: 'countersign-testing',
      audience: 'countersign',
      secret: randomBytes(32).toString('hex'),
    };
    const stack: Stack = {
      ...services,
      databaseUrl: env.DATABASE_URL,
      env,
      identity,
      stop,
      token: (caller) =>
        mintToken(identity, { tenant: 'acme', subject: 'test-user', scopes: [], ...caller }, 86_400_000),
      async serve(config, options) {
        const { prepareDoor } = await import('../server/door.js');
        const door = await prepareDoor({
          ...options,
          env: { ...env, ...options?.env },
          config: { identity, ...config },
        });
        const server = createServer(door.listener).listen(0, '127.0.0.1');
        closers.push(() => door.close(server));
        await once(server, 'listening');
        return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
      },
      async serveInbox(signer) {
        const { inboxListener } = await import('../server/inbox.js');
        const server = createServer().listen(0, '127.0.0.1');
        closers.push(async () => server.close().closeAllConnections());
        await once(server, 'listening');
        const url = `http://localhost:${(server.address() as AddressInfo).port}`;
        const { standIn, ...passkey } = standInFor(newApproverKey().privateKey, url);
        const door = await stack.serve({ inbox: { origin: url } });
        server.on('request', inboxListener({ door, standIn: signer && standIn }));
        if (!signer) return { url, approvers: [] };
        return { url: linkWithKey(url, standIn.privateKey), approvers: [{ ...signer, ...passkey }] };
      },
      client<Of extends Config>(through?: { url: string; token?: string }) {
        const client = createClient<Of>(
          through ? { env: { COUNTERSIGN_URL: through.url }, token: through.token } : { env },
        );
        closers.push(client.close);
        return client;
      },
      async startWorker(config, options) {
        quietenRuntime();
        const worker = await createWorker({
          ...options,
          env: { ...env, ...options?.env },
          config: { identity, ...config },
        });
        closers.push(worker.shutdown);
        void worker.run();
        return worker;
      },
    };
    return stack;
  } catch (error) {
    await stop();
    throw error;
  }
}
