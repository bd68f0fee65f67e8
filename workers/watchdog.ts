// A handler that blocks the event loop stops every heartbeat of its worker. Temporal would take the worker for dead, put
// its payments in doubt, and have the next worker run the same handler. So a thread heartbeats in the loop's place.
import { randomUUID } from 'node:crypto';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { Worker as Thread } from 'node:worker_threads';
import { asyncLocalStorage, type Context } from '@temporalio/activity';
import type { ActivityInterceptorsFactory } from '@temporalio/worker';
import type { TemporalTarget } from '../config/temporal.js';
import { messageOf } from '../protocol/errors.js';
import type { Logger } from '../protocol/log.js';

export interface Running {
  /** Temporal's task token. */
  token: string;
  taskId: string | undefined;
  activity: string;
  tool: string | undefined;
}

export interface WatchdogSetup extends Pick<TemporalTarget, 'namespace' | 'connectionOptions'> {
  /** The event loop counts it up for as long as it turns. */
  pulse: Int32Array;
  /** The key of a global function that gives the token of the activity whose code is running. */
  probe: string;
}

export type Change = { began: Running } | { ended: string };

export interface Blockage extends Partial<Omit<Running, 'token'>> {
  blockedMs: number;
  /** The tools that were running, if the code that blocked was no activity's or could not be asked. */
  suspects?: string[];
}

const PULSE_MS = 200;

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

  const built = dirname(createRequire(import.meta.url).resolve('countersign'));
  const workerData: WatchdogSetup = { namespace, connectionOptions, pulse, probe };
  const thread = new Thread(join(built, 'workers', 'watchdog-thread.js'), { workerData, execArgv: [] })
    .on('message', (blockage: Blockage) => log.warn(blockage, 'The event loop was blocked.'))
    .on('error', (error) => log.error({ cause: messageOf(error) }, 'The watchdog has ended.'));
  thread.unref();
  const tell = (change: Change): void => thread.postMessage(change);

  return {
    interceptor: (context) => ({
      inbound: {
        execute(input, next) {
          if (context.info.isLocal) return next(input);
          const began = runningIn(context);
          tell({ began });
          return next(input).finally(() => tell({ ended: began.token }));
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
