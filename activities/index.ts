import { ApplicationFailure, Context } from '@temporalio/activity';
import { CountersignError, messageOf } from '../protocol/errors.js';
import { tenantOf } from '../protocol/ids.js';
import type { Activities } from '../protocol/messages.js';
import { admit } from './admit.js';
import { awaitRelease } from './await-release.js';
import { callModel } from './call-model.js';
import { finish } from './finish.js';
import { grantSchedule } from './grant-schedule.js';
import { judgeDecisions } from './judge-decisions.js';
import { retrieve } from './retrieve.js';
import { runTool } from './run-tool.js';
import type { LoopServices, Services } from './services.js';
import { observeCall } from './telemetry.js';

const HEARTBEAT_MS = 1000;

/** Heartbeats while an activity runs, logs its end, and lets only one clean line of an error into history. */
function supervised<Input extends { taskId: string; step?: number }, Output extends object>(
  { log }: Services,
  activity: (input: Input) => Promise<Output>,
): (input: Input) => Promise<Output> {
  return async (input) => {
    const context = Context.current();
    const { taskId, step } = input;
    const fields = { taskId, tenant: tenantOf(taskId), step, activity: context.info.activityType };
    const heartbeat = setInterval(() => context.heartbeat(), HEARTBEAT_MS);
    try {
      const output = await activity(input);
      log.info({ ...fields, status: 'status' in output ? output.status : undefined }, 'An activity ended.');
      return output;
    } catch (error) {
      const message = messageOf(error);
      log.warn({ ...fields, attempt: context.info.attempt, cause: message }, 'An activity failed.');
      const hopeless =
        error instanceof CountersignError ? error.code === 'not_found' : error instanceof ApplicationFailure;
      throw Object.assign(ApplicationFailure.create({ message, nonRetryable: hopeless }), { stack: '' });
    } finally {
      clearInterval(heartbeat);
    }
  };
}

export function toolActivities(services: Services): Pick<Activities, 'runTool'> {
  const run = runTool(services);
  return { runTool: supervised(services, (call) => observeCall(call.taskId, call.key, () => run(call))) };
}

export function loopActivities(services: LoopServices): Activities {
  return {
    ...toolActivities(services),
    admit: supervised(services, admit(services)),
    grantSchedule: supervised(services, grantSchedule(services)),
    retrieve: supervised(services, retrieve(services)),
    callModel: supervised(services, callModel(services)),
    judgeDecisions: supervised(services, judgeDecisions(services)),
    awaitRelease: supervised(services, awaitRelease(services)),
    finish: supervised(services, finish(services)),
  };
}
