import { ApplicationFailure, activityInfo, Context } from '@temporalio/activity';
import { runTool } from '../engine/calls/run.js';
import { judgeDecisions } from '../engine/requests/judge.js';
import { awaitRelease } from '../engine/requests/release.js';
import type { LoopServices, Services } from '../engine/services.js';
import { checkSettlement } from '../engine/settlement/check.js';
import { admit } from '../engine/tasks/admit.js';
import { finish } from '../engine/tasks/finish.js';
import { grantSchedule } from '../engine/tasks/grant-schedule.js';
import { retrieve } from '../engine/turns/retrieve.js';
import { callModel } from '../engine/turns/step.js';
import { CountersignError, messageOf } from '../protocol/errors.js';
import { tenantOf } from '../protocol/ids.js';
import type { Activities } from '../protocol/messages.js';
import { observeCall } from './telemetry.js';
import { failOnTrouble, flagging } from './trouble.js';

/** How late a heartbeat may be. Temporal Cloud bills each, so they are as rare as an activity's timeout allows. */
const HEARTBEAT_SLACK_MS = 4000;

/** Heartbeats while an activity runs, logs its end, and lets only one clean line of an error into history. */
function supervised<Input extends { taskId: string; step?: number }, Output extends object>(
  { log }: Services,
  activity: (input: Input) => Promise<Output>,
): (input: Input) => Promise<Output> {
  return async (input) => {
    const context = Context.current();
    const { taskId, step } = input;
    const fields = { taskId, tenant: tenantOf(taskId), step, activity: context.info.activityType };
    const everyMs = Math.max((context.info.heartbeatTimeoutMs ?? 0) - HEARTBEAT_SLACK_MS, 1000);
    const heartbeat = setInterval(() => context.heartbeat(), everyMs);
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

/** An edit is judged on its tool's queue, since that takes the tool's preview. */
export function toolActivities(services: Services): Pick<Activities, 'runTool' | 'judgeDecisions' | 'checkSettlement'> {
  const flag = flagging();
  const run: Activities['runTool'] = supervised(services, (call) =>
    observeCall(call.taskId, call.key, () => runTool(services)(call)).then(flag),
  );
  return {
    runTool: (call) => (call.failOnTrouble ? run(call).then(failOnTrouble) : run(call)),
    checkSettlement: supervised(services, checkSettlement(services)),
    judgeDecisions: supervised(services, ({ taskId, decisions }) => {
      const { workflowExecution, activityId } = activityInfo();
      return judgeDecisions(services, taskId, decisions, `${workflowExecution?.runId}/${activityId}`);
    }),
  };
}

export function loopActivities(services: LoopServices): Activities {
  const flag = flagging();
  return {
    ...toolActivities(services),
    admit: supervised(services, admit(services)),
    grantSchedule: supervised(services, grantSchedule(services)),
    retrieve: supervised(services, retrieve(services)),
    callModel: supervised(services, (turn) => callModel(services)(turn).then(flag)),
    awaitRelease: supervised(services, awaitRelease(services)),
    finish: supervised(services, finish(services)),
  };
}
