import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { closeSync, existsSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import getPort, { clearLockedPorts } from 'get-port';
import { CountersignError, messageOf } from '../protocol/errors.js';
import { addClaim, type Claim, claimsOf } from './claim.js';
import { causeOf } from './install.js';
import { type EndSignal, signalProcess } from './process.js';

export interface LocalService {
  /** Ends the server in good order, and keeps its data. */
  stop(): Promise<void>;
  /** SIGKILL, as a crash would. */
  kill(): Promise<void>;
  /** Starts again on the same port and data. */
  restart(): Promise<void>;
}

/** What both servers are started with. */
export interface StartContext {
  dataDir: string;
  onProgress?: (line: string) => void;
}

export interface Launch extends Pick<SpawnOptions, 'env' | 'uid' | 'gid'> {
  command: string[];
  /** A folder that the program finds open as descriptor 3. */
  openFolder?: string;
}

interface Tracked {
  name: string;
  dataDir: string;
  /** Clears what a run, now certain to have ended, may have left. */
  cleanUpAfter?(pid: number): void;
}

interface Server extends Tracked, Launch {
  /** Rejects until the server answers. */
  probe(): Promise<void>;
}

const START_TIMEOUT_MS = 120_000;
const STOP_TIMEOUT_MS = 10_000;
const POLL_MS = 50;

/**
 * The program replaces this shell and leaves a watcher on its standard input. That pipe closes however we end,
 * `kill -9` included. The watcher stays in the program's process group, which keeps the PID from being reused.
 */
const TETHER = 'exec 4<&0 </dev/null; (read -r _ <&4; kill -INT $$ 2>/dev/null) & exec "$@" 4<&-';

export const LOOPBACK = '127.0.0.1';

/** Below the range given to outgoing connections, one of which could take the port during a restart. */
const randomPort = (): number => randomInt(15_000, 32_768);

/** The last run's port if it is still free, so that other terminals and workers keep their addresses. */
export async function choosePort(dataDir: string, name: string): Promise<number> {
  const file = join(dataDir, `${name}.port`);
  const previous = existsSync(file) ? Number(readFileSync(file, 'utf8')) : 0;
  // get-port would otherwise withhold a port that this process used a moment ago.
  clearLockedPorts();
  const port = await getPort({ host: LOOPBACK, port: [previous || randomPort(), randomPort(), randomPort()] });
  writeFileSync(file, String(port));
  return port;
}

export async function startServer(server: Server): Promise<LocalService> {
  const start = async (): Promise<void> => {
    await endServer(server);
    try {
      await launchAndWait(server);
    } catch (error) {
      await endServer(server);
      throw error;
    }
  };
  await start();

  // Stops and restarts run in turn, so that a stop during a restart ends the new process, and a late stop cannot end a
  // successor's.
  let last = Promise.resolve();
  let running = true;
  const inTurn = (step: () => Promise<void>): Promise<void> => {
    last = last.then(step, step);
    return last;
  };
  const endWith = async (signal: EndSignal): Promise<void> => {
    if (running) await endServer(server, signal);
    running = false;
  };
  return {
    stop: () => inTurn(() => endWith('SIGINT')),
    kill: () => inTurn(() => endWith('SIGKILL')),
    restart: () =>
      inTurn(async () => {
        await start();
        running = true;
      }),
  };
}

/** Runs a server's set-up program to its end. */
export async function runSetup(launch: Launch, logFile: string): Promise<void> {
  const [code] = await once(spawnTethered(launch, logFile), 'exit');
  if (code !== 0) throw failure(`${launch.command[0]} failed`, logFile);
}

async function launchAndWait(server: Server): Promise<void> {
  const logFile = join(server.dataDir, `${server.name}.log`);
  const child = spawnTethered(server, logFile);
  if (child.pid === undefined) throw (await once(child, 'error'))[0];
  const claim = addClaim(server.dataDir, server.name, child.pid);
  const deadline = Date.now() + START_TIMEOUT_MS;
  for (;;) {
    await sleep(POLL_MS);
    const problem = await server.probe().then(() => undefined, messageOf);
    if (!claim.isAlive()) throw failure(`${server.name} ended while starting`, logFile);
    if (problem === undefined) return;
    if (Date.now() > deadline) throw failure(`${server.name} does not answer (${problem})`, logFile);
  }
}

/** Detached, so that Ctrl-C reaches only the caller, which can stop its workers before their servers. */
function spawnTethered({ command, openFolder, env, uid, gid }: Launch, logFile: string): ChildProcess {
  const log = openSync(logFile, 'w', 0o600);
  const folder = openFolder === undefined ? [] : [openSync(openFolder, 'r')];
  try {
    const stdio: SpawnOptions['stdio'] = ['pipe', log, log, ...folder];
    return spawn('/bin/sh', ['-c', TETHER, 'sh', ...command], { env, uid, gid, stdio, cwd: '/', detached: true });
  } finally {
    for (const descriptor of [log, ...folder]) closeSync(descriptor);
  }
}

/** Ends this folder's server, whether we started it or a run that crashed did. */
export async function endServer(server: Tracked, signal: EndSignal = 'SIGINT'): Promise<void> {
  for (const claim of claimsOf(server.dataDir, server.name)) {
    if (!(await endsOn(claim, signal)) && !(await endsOn(claim, 'SIGKILL'))) {
      throw new CountersignError('unavailable', `${server.name} (process ${claim.pid}) will not end. End it by hand.`);
    }
    server.cleanUpAfter?.(claim.pid);
    claim.remove();
  }
}

async function endsOn(claim: Claim, signal: EndSignal): Promise<boolean> {
  if (claim.isAlive()) signalProcess(claim.pid, signal);
  const deadline = Date.now() + STOP_TIMEOUT_MS;
  while (claim.isAlive() && Date.now() < deadline) await sleep(POLL_MS);
  return !claim.isAlive();
}

function failure(what: string, logFile: string): CountersignError {
  const lines = readFileSync(logFile, 'utf8').trim().split('\n');
  const cause = lines.findLast((line) => /fatal|error/i.test(line)) ?? lines.at(-1) ?? '';
  return new CountersignError('unavailable', `${what}: ${causeOf(cause) || 'no output'}. See ${logFile}.`);
}
