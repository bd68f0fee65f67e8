// The faults. Each resolves once it is over, and its runbook has been followed.
import { execFile } from 'node:child_process';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { findPostgres } from '../../local/find-postgres.js';
import { readClaims } from './books.js';
import { persist } from './persist.js';
import { timeTakeover } from './takeover.js';

export function faultsOf(world, clerk, records, signal) {
  const { services, workers, startWorker, bank, rows, env } = world;
  const dump = join(world.dataDir, 'ledger.dump');
  const takeoversMs = [];
  let backedUpAt = 0;

  /** A command that has no reason to refuse, though a server may be slow to come back. */
  async function must(...args) {
    for (let tries = 1; ; tries++) {
      const answer = await world.cli(...args);
      if (!answer.error) return answer;
      if (tries === 10) throw new Error(`countersign ${args[0]}: ${answer.error.message}`);
      await sleep(1000);
    }
  }

  async function postgresTool(name, ...args) {
    const binDir = await findPostgres({ account: process.getuid() === 0 ? { uid: 65534, gid: 65534 } : undefined });
    await promisify(execFile)(join(binDir, name), args);
  }

  /** From now, when it is known to be in force, until just before its lifting is asked for. */
  async function whileFrozen({ id, tool }, work) {
    const freeze = { id, prefix: tool?.replace('*', '') ?? '', from: Date.now(), until: Number.MAX_SAFE_INTEGER };
    records.freezes.push(freeze);
    await work();
    freeze.until = Date.now();
    await must('unfreeze', id, '--key', world.keyFile, '--yes');
  }

  const crash = (server) => async (fault) => {
    await server.kill();
    await sleep(fault.downMs);
    await server.restart();
  };

  const strike = {
    postgres: crash(services.postgres),
    pooler: crash(world.pooler),
    temporal: crash(services.temporal),
    async pause({ worker, pauseMs }) {
      workers[worker].pause();
      await sleep(pauseMs);
      workers[worker].resume();
    },
    async kill({ worker }, taskIds) {
      const killedAt = Date.now();
      await workers[worker].kill();
      const timing = timeTakeover(world.temporal, taskIds, killedAt, signal);
      const [takeoverMs, successor] = await Promise.all([timing, startWorker(workers[worker].version)]);
      workers[worker] = successor;
      takeoversMs.push(takeoverMs);
    },
    async deploy({ downMs }) {
      const draining = [];
      for (const [index, old] of workers.entries()) {
        workers[index] = await startWorker(1 - old.version);
        draining.push(old.terminate());
        if (index === 0) await sleep(downMs);
      }
      await Promise.all(draining);
    },
    async freeze({ onlyWires, pauseMs }) {
      const freeze = await must('freeze', '--reason', 'A drill.', ...(onlyWires ? ['--tool', 'sepa*'] : []));
      await whileFrozen(freeze, () => sleep(pauseMs));
    },
    async outage({ pauseMs }) {
      await bank.ask(`outage/${pauseMs}`);
      await sleep(pauseMs);
    },

    /** As docs/recovery.md has it. The round's first tasks have run since the backup. */
    async restore({ downMs }) {
      // With no send in it, the loss would test little.
      await persist(signal, async () => {
        const sent = new Set((await bank.ask('books')).arrivals.map(({ reference }) => reference));
        return (await readClaims(rows)).some(({ key, fence, at }) => fence === 1 && at > backedUpAt && sent.has(key));
      });
      const recovery = await clerk.standingBack(async () => {
        await Promise.all(workers.map((worker) => worker.kill()));
        records.claims.push(...(await readClaims(rows)));
        records.restoredAt.push(Date.now());
        const name = new URL(env.DATABASE_URL).pathname.slice(1);
        const server = ['--maintenance-db', services.databaseUrl];
        await postgresTool('dropdb', ...server, '--force', name);
        await postgresTool('createdb', ...server, name);
        await postgresTool('pg_restore', '--single-transaction', '--dbname', env.DATABASE_URL, dump);
        await must('migrate');
        return must('recover');
      });
      records.recoveries.push(recovery);
      if (!recovery.freeze) throw new Error('The ledger has lost sends, and `recover` names no freeze.');
      await whileFrozen({ id: recovery.freeze }, async () => {
        await Promise.all(workers.map(async (old, index) => (workers[index] = await startWorker(old.version))));
        await sleep(downMs);
      });
      // The witness keeps no lifting, so a freeze of this round is in force again.
      for (const { kind, id } of recovery.stops)
        if (kind === 'freeze') await must('unfreeze', id, '--key', world.keyFile, '--yes');
      clerk.afterLoss(recovery);
    },
    /** The workers run on through it. */
    async wipe({ downMs }) {
      await services.temporal.kill();
      for (const suffix of ['', '-wal', '-shm']) await rm(join(world.dataDir, `temporal.db${suffix}`), { force: true });
      await sleep(downMs);
      await services.temporal.restart();
      const recovery = await must('recover');
      records.recoveries.push(recovery);
      clerk.afterLoss(recovery);
    },
  };

  /** Before a round's first task. */
  async function prepare({ kind }) {
    if (kind !== 'restore') return;
    clerk.beforeBackup();
    await postgresTool('pg_dump', '--format', 'custom', '--file', dump, env.DATABASE_URL);
    backedUpAt = Date.now();
  }
  return { prepare, strike, takeoversMs };
}
