import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { claimsOf } from '../../local/claim.js';
import { startServices } from '../../local/services.js';
import { claimFiles, KEPT, leaveData, tempFolders } from './helpers.js';

const folders = tempFolders();
afterAll(() => folders.removeAll());

const serversOf = (dataDir) => ['postgres', 'temporal'].flatMap((name) => claimsOf(dataDir, name));
const allEnd = (servers) => expect.poll(() => servers.filter((s) => s.isAlive()), { timeout: 30_000 }).toEqual([]);

/** A parent in a process group of its own, as a terminal's foreground job is. */
function startParent(dataDir) {
  const child = spawn(process.execPath, ['--import', 'tsx', join(import.meta.dirname, 'parent.ts'), dataDir], {
    detached: true,
    stdio: ['ignore', 'pipe', 'inherit', 'pipe'],
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  const lines = createInterface({ input: child.stdio[3] })[Symbol.asyncIterator]();
  return {
    pid: child.pid,
    exit: once(child, 'exit'),
    stdout: child.stdout.toArray(),
    async next(kind) {
      for (;;) {
        const message = JSON.parse((await lines.next()).value);
        if (kind in message) return message[kind];
      }
    },
  };
}

test('Ctrl-C reaches only the parent, which stops the servers when it is done with them', async () => {
  const dataDir = folders.make();
  const parent = startParent(dataDir);
  await parent.next('ready');
  const servers = serversOf(dataDir);
  await expect(startServices({ dataDir })).rejects.toThrow(`in use by process ${parent.pid}`);

  process.kill(-parent.pid, 'SIGINT');
  expect(await parent.next('afterInterrupt')).toEqual([{ up: 1 }]);
  expect(await parent.exit).toEqual([0, null]);
  expect(servers.map((server) => server.isAlive())).toEqual([false, false]);
  expect(await parent.stdout).toEqual([]);
});

test('Ctrl-C during start-up leaves nothing running', async () => {
  const dataDir = folders.make();
  const parent = startParent(dataDir);
  await parent.next('progress');
  process.kill(-parent.pid, 'SIGINT');
  await parent.exit;
  expect(claimFiles(dataDir)).toEqual([]);
});

test('the servers end by themselves after kill -9 of the parent', async () => {
  const dataDir = folders.make();
  const parent = startParent(dataDir);
  await parent.next('ready');
  const servers = serversOf(dataDir);
  expect(servers).toHaveLength(2);
  process.kill(parent.pid, 'SIGKILL');
  await allEnd(servers);
});

test('a start right after kill -9 has the same addresses and data', async () => {
  const dataDir = folders.make();
  const parent = startParent(dataDir);
  const before = await parent.next('ready');
  const readData = await leaveData(before);
  process.kill(parent.pid, 'SIGKILL');
  await parent.exit;

  const after = await startServices({ dataDir });
  onTestFinished(() => after.stop());
  expect(after).toMatchObject({ temporalAddress: before.temporalAddress, databaseUrl: before.databaseUrl });
  expect(await readData()).toEqual(KEPT);
});
