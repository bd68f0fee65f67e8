// The processes of a run. All are this run's own, on loopback.
import { execFile, fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { Client, Connection } from '@temporalio/client';
import { createClient } from 'countersign';
import { startStack, testApprover } from 'countersign/testing';
import pg from 'pg';
import { startServices } from '../../local/services.js';
import { CLI, SHORT_LIVED } from '../support/cli.js';
import { startPgBouncer } from '../support/pgbouncer.js';
import { startWorkerProcess } from '../support/worker-process.js';

async function startBankProcess(invoices, closers) {
  const child = fork(new URL('bank-process.ts', import.meta.url));
  closers.push(() => child.kill('SIGKILL'));
  child.send(invoices);
  const [url] = await Promise.race([once(child, 'message'), once(child, 'exit').then(() => [])]);
  if (!url) throw new Error('The bank ended while starting.');
  /** Undefined for what the bank does not have. It throws while the bank is down. */
  async function ask(path, method = 'GET') {
    const response = await fetch(`${url}/${path}`, { method });
    const body = await response.json();
    if (response.ok) return body;
    if (response.status !== 404) throw new Error(`The bank said ${response.status}.`);
  }
  return { url, ask };
}

/** Where the workers' `notify` posts. It emits each event as `event`. */
async function startPostbox(events, closers) {
  const server = createServer(async (request, response) => {
    const event = await json(request).catch(() => undefined);
    if (event) {
      events.push({ ...event, heardAt: Date.now() });
      server.emit('event', event);
    }
    response.writeHead(204, { connection: 'close' }).end();
  });
  closers.push(() => server.close());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server;
}

/** Whatever it starts, it adds the means to stop to `closers`. */
export async function startWorld(invoices, records, closers) {
  const dataDir = await mkdtemp(join(tmpdir(), 'countersign-chaos-'));
  closers.push(() => rm(dataDir, { recursive: true, force: true }));
  // Temporal is written in Go, and spends less CPU on garbage when it may use more memory.
  process.env.GOGC ??= '400';
  const services = await startServices({ dataDir });
  closers.push(services.stop);
  const stack = await startStack({
    servers: { temporalAddress: services.temporalAddress, databaseUrl: services.databaseUrl },
  });
  closers.push(stack.stop);
  // A Temporal that is wiped comes back with this namespace.
  const env = { ...stack.env, TEMPORAL_NAMESPACE: 'default' };

  /** Runs a command as a person would. A refusal is an answer, with an `error`. */
  async function cli(...args) {
    const running = promisify(execFile)(process.execPath, [...SHORT_LIVED, CLI, ...args, '--json'], {
      env,
      cwd: dataDir,
    });
    return JSON.parse((await running.catch((error) => error)).stdout);
  }
  const [pooler, bank, postbox] = await Promise.all([
    startPgBouncer(stack.databaseUrl),
    startBankProcess(invoices, closers),
    startPostbox(records.events, closers),
    cli('migrate'),
  ]);
  const client = createClient({ env });
  const connection = await Connection.connect({ address: env.TEMPORAL_ADDRESS });
  const pool = new pg.Pool({ connectionString: stack.databaseUrl, max: 2 }).on('error', () => {});
  closers.push(
    pooler.stop,
    client.close,
    () => connection.close(),
    () => pool.end(),
  );

  const people = ['first', 'second'].map((subject) => testApprover({ subject }));
  const keyFile = join(dataDir, 'operator.pem');
  await writeFile(keyFile, people[0].key, { mode: 0o600 });

  const crashes = [];
  async function startWorker(version) {
    const spell = { version, from: Date.now(), until: Number.MAX_SAFE_INTEGER };
    records.deploys.push(spell);
    const eventsUrl = `http://127.0.0.1:${postbox.address().port}`;
    const worker = await startWorkerProcess(stack, {
      config: new URL('config.mjs', import.meta.url),
      options: { bankUrl: bank.url, eventsUrl, approvers: people.map(({ entry }) => entry), version },
      env: { ...env, DATABASE_URL: pooler.url },
    });
    closers.push(worker.kill);
    void worker.exited.then((end) => {
      spell.until = Date.now();
      if (end !== 'SIGKILL' && end !== 0) crashes.push(worker.log().slice(-2000));
    });
    return { ...worker, version };
  }

  return {
    dataDir,
    services,
    env,
    pooler,
    bank,
    postbox,
    client,
    cli,
    people,
    keyFile,
    crashes,
    startWorker,
    token: await stack.token(),
    temporal: new Client({ connection }),
    rows: async (text) => (await pool.query(text)).rows,
    workers: await Promise.all([startWorker(0), startWorker(0)]),
  };
}
