// The processes of a run, and the faults that strike them. All are this run's own, on loopback.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, Connection } from '@temporalio/client';
import { startStack, testApprover } from 'countersign/testing';
import pg from 'pg';
import { startWorkerProcess } from '../support/worker-process.js';
import { timeTakeover } from './takeover.js';

async function startBankProcess(invoices, closers) {
  const child = fork(new URL('bank-process.ts', import.meta.url));
  closers.push(() => child.kill('SIGKILL'));
  child.send(invoices);
  const [url] = await Promise.race([once(child, 'message'), once(child, 'exit').then(() => [])]);
  if (!url) throw new Error('The bank ended while starting.');
  return url;
}

/** Whatever it starts, it adds the means to stop to `closers`. */
export async function startWorld(invoices, closers, signal) {
  const stack = await startStack();
  closers.push(stack.stop);
  const bankUrl = await startBankProcess(invoices, closers);
  const connection = await Connection.connect({ address: stack.env.TEMPORAL_ADDRESS });
  const temporal = new Client({ connection });
  const pool = new pg.Pool({ connectionString: stack.databaseUrl, max: 2 }).on('error', () => {});
  closers.push(
    () => connection.close(),
    () => pool.end(),
  );
  const rows = async (text) => (await pool.query(text)).rows;
  const person = testApprover();

  const crashes = [];
  async function startWorker() {
    const config = new URL('config.mjs', import.meta.url);
    const worker = await startWorkerProcess(stack, { config, options: { bankUrl, approvers: [person.entry] } });
    closers.push(worker.kill);
    void worker.exited.then((end) => end !== 'SIGKILL' && crashes.push(worker.log().slice(-2000)));
    return worker;
  }
  const workers = await Promise.all([startWorker(), startWorker()]);

  const takeoversMs = [];
  const crash = (server) => async (fault) => {
    await server.kill();
    await sleep(fault.downMs);
    await server.restart();
  };
  const faults = {
    postgres: crash(stack.postgres),
    temporal: crash(stack.temporal),
    async pause({ worker, pauseMs }) {
      workers[worker].pause();
      await sleep(pauseMs);
      workers[worker].resume();
    },
    async kill({ worker }, taskIds) {
      const killedAt = Date.now();
      await workers[worker].kill();
      const timing = timeTakeover(temporal, taskIds, killedAt, signal);
      const [takeoverMs, successor] = await Promise.all([timing, startWorker()]);
      workers[worker] = successor;
      takeoversMs.push(takeoverMs);
    },
  };
  return { stack, client: stack.client(), temporal, rows, bankUrl, person, faults, takeoversMs, crashes };
}
