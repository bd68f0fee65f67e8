import { writeSync } from 'node:fs';
import { Session } from 'node:inspector';
import { setTimeout as sleep } from 'node:timers/promises';
import { parentPort, workerData } from 'node:worker_threads';
import type { Connection } from '@temporalio/client';
import type { Blockage, Running, WatchdogSetup } from './watchdog.js';

// Time is counted in ticks, so that a process which is paused as a whole does not seem blocked when it wakes.
const TICK_MS = 250;
const TICKS_PER_HEARTBEAT = 4;
/** After a minute the other activities are left to time out, and so move to another worker. */
const PATIENCE_TICKS = 240;

const { namespace, connectionOptions, pulse, board, probe } = workerData as WatchdogSetup;

function readBoard(): Running[] {
  try {
    return JSON.parse(Buffer.from(board.subarray(0, board.indexOf(0))).toString());
  } catch {
    // The board was being written, which shows that the event loop turns.
    return [];
  }
}

let connection: Promise<Connection> | undefined;

/** The client is loaded on first need, as most workers never block. */
async function heartbeat({ token }: Running): Promise<void> {
  connection ??= import('@temporalio/client').then((sdk) =>
    sdk.Connection.lazy({ ...connectionOptions, interceptors: [] }),
  );
  const temporal = await connection;
  await temporal.withDeadline(Date.now() + 5000, () =>
    temporal.workflowService.recordActivityTaskHeartbeat({ namespace, taskToken: Buffer.from(token, 'base64') }),
  );
}

/** The inspector can interrupt busy code, and so ask whose it is. This opens no port. */
function askWhoBlocks(answer: (token: unknown) => void): Session {
  const session = new Session();
  session.connectToMainThread();
  const expression = `globalThis[Symbol.for(${JSON.stringify(probe)})]?.()`;
  session.post('Runtime.evaluate', { expression }, (error, reply) => error || answer(reply.result.value));
  return session;
}

/** Returns once the pulse has left `last`. */
async function standIn(last: number, running: Running[]): Promise<void> {
  const suspects = [...new Set(running.flatMap(({ tool }) => tool ?? []))];
  let culprit: Running | undefined;
  const session = askWhoBlocks((token) => {
    culprit = readBoard().find((each) => each.token === token);
  });
  const since = Date.now() - TICKS_PER_HEARTBEAT * TICK_MS;
  const blockage = (): Blockage => {
    const { taskId, activity, tool } = culprit ?? {};
    return { blockedMs: Date.now() - since, ...(culprit ? { taskId, activity, tool } : { suspects }) };
  };
  for (let ticks = TICKS_PER_HEARTBEAT; Atomics.load(pulse, 0) === last; ticks++) {
    const kept = ticks < PATIENCE_TICKS ? readBoard() : [culprit ?? []].flat();
    // A heartbeat that fails does no harm, since the next follows in a second.
    if (ticks % TICKS_PER_HEARTBEAT === 0) for (const each of kept) heartbeat(each).catch(() => {});
    if (ticks === PATIENCE_TICKS) {
      // The logger is on the thread that is blocked.
      const line = { level: 'error', time: new Date(), ...blockage(), msg: 'The event loop is still blocked.' };
      writeSync(2, `${JSON.stringify(line)}\n`);
    }
    await sleep(TICK_MS);
  }
  session.disconnect();
  parentPort?.postMessage(blockage());
}

for (let last = 0, still = 0; ; await sleep(TICK_MS)) {
  const now = Atomics.load(pulse, 0);
  still = now === last ? still + 1 : 0;
  last = now;
  const running = still >= TICKS_PER_HEARTBEAT ? readBoard() : [];
  if (running.length > 0) await standIn(last, running);
}
