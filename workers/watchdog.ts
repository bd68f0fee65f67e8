// A handler that blocks the event loop stops every heartbeat of its worker. Temporal would take the worker for dead, put
// its payments in doubt, and have the next worker run the same handler. So a thread heartbeats in the loop's place.
import { randomUUID } from 'node:crypto';
import { asyncLocalStorage, type Context } from '@temporalio/activity';
import type { ActivityInterceptorsFactory } from '@temporalio/worker';
import type { TemporalTarget } from '../config/temporal.js';
import { messageOf } from '../protocol/errors.js';
import type { Logger } from '../protocol/log.js';
import { startThread } from './bundle.js';

export interface Running {
  /** Temporal's task token. */
  token: string;
  taskId: string | undefined;
  activity: string;
  tool: string | undefined;
}

export interface WatchdogSetup extends Pick<TemporalTarget, 'namespace' | 'connectionOptions'> {
  /** A counter that goes up for as long as the event loop turns. */
  pulse: Int32Array;
  /** What is running, as a list in JSON that a NUL ends. A message would wake the thread twice for each activity. */
  board: Uint8Array;
  /** The key of a global function that gives the token of the activity whose code is running. */
  probe: string;
}

export interface Blockage extends Partial<Omit<Running, 'token'>> {
  blockedMs: number;
  /** The tools that were running, if the code that blocked was no activity's or could not be asked. */
  suspects?: string[];
}

const PULSE_MS = 200;
/** Room for some ten thousand activities. Only the part that is written takes memory. */
const BOARD_BYTES = 16 * 2 ** 20;

function runningIn({ info }: Context): Running {
  const { base64TaskToken: token, activityType: activity, activityId, workflowExecution } = info;
  const tool = activity === 'runTool' ? activityId.slice(0, activityId.lastIndexOf(':')) : undefined;
  return { token, taskId: workflowExecution?.workflowId, activity, tool };
}

export function startWatchdog(
  { namespace, connectionOptions }: TemporalTarget,
  log: Logger,
): { interceptor: ActivityInterceptorsFactory; stop(): Promise<void> } {
  const pulse = new Int32Array(new SharedArrayBuffer(4));
  const probe = `countersign.watchdog.${randomUUID()}`;
  Reflect.set(globalThis, Symbol.for(probe), () => asyncLocalStorage.getStore()?.info.base64TaskToken);
  const pulsing = setInterval(() => Atomics.add(pulse, 0, 1), PULSE_MS).unref();

  const board = Buffer.from(new SharedArrayBuffer(BOARD_BYTES));
  const running = new Set<string>();
  const post = (): number => board.write(`[${[...running].join()}]\0`);
  post();

  const setup: WatchdogSetup = { namespace, connectionOptions, pulse, board, probe };
  const thread = startThread('watchdog-thread', setup)
    .on('message', (blockage: Blockage) => log.warn(blockage, 'The event loop was blocked.'))
    .on('error', (error) => log.error({ cause: messageOf(error) }, 'The watchdog has ended.'));
  thread.unref();

  return {
    interceptor: (context) => ({
      inbound: {
        execute(input, next) {
          if (context.info.isLocal) return next(input);
          const entry = JSON.stringify(runningIn(context));
          running.add(entry);
          post();
          return next(input).finally(() => {
            running.delete(entry);
            post();
          });
        },
      },
    }),
    async stop() {
      clearInterval(pulsing);
      Reflect.deleteProperty(globalThis, Symbol.for(probe));
      await thread.terminate();
    },
  };
}
