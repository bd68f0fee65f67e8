import { ApplicationFailure, Context } from '@temporalio/activity';
import type { LoopServices, Services } from '../engine/services.js';
import { CountersignError, messageOf } from '../protocol/errors.js';
import { tenantOf } from '../protocol/ids.js';
import { type Activities, type Report, TROUBLE } from '../protocol/messages.js';
import { excerpt, shellWord } from '../protocol/text.js';
import { delayTask } from '../store/tasks.js';
import { loopSteps, type ToolActivities, toolSteps } from './engine.js';
import { observeCall } from './telemetry.js';

type Activity = (input: { taskId?: string; run?: string; step?: number }) => Promise<object>;

/** How late a heartbeat may be. Temporal Cloud bills each, so they are as rare as an activity's timeout allows. */
const HEARTBEAT_SLACK_MS = 4000;
/** The longest that Temporal waits before it tries an activity again. */
const RETRY_MS = 5000;

/** Heartbeats while an activity runs, logs its end, and lets only one clean line of an error into history. */
function supervised({ log, database, excerpts }: Services, activity: Activity): Activity {
  return async (input) => {
    const context = Context.current();
    const { run, taskId = run ?? '', step } = input;
    const { activityType: label, attempt, heartbeatTimeoutMs, isLocal } = context.info;
    const fields = { taskId, tenant: tenantOf(taskId), step, activity: label };
    const everyMs = Math.max((heartbeatTimeoutMs ?? 0) - HEARTBEAT_SLACK_MS, 1000);
    const heartbeat = isLocal ? undefined : setInterval(() => context.heartbeat(), everyMs);
    try {
      const output = await activity(input);
      log.info({ ...fields, status: 'status' in output ? output.status : undefined }, 'An activity ended.');
      return output;
    } catch (error) {
      const message = messageOf(error);
      log.warn({ ...fields, attempt, cause: message }, 'An activity failed.');
      const hopeless =
        error instanceof CountersignError ? error.code === 'not_found' : error instanceof ApplicationFailure;
      // The failure is stored so that `status` can show it. If the database itself is the cause, only the Temporal UI
      // has it.
      if (!hopeless)
        delayTask(database.sql, taskId, { status: 'retry', label, detail: excerpt(message) }, RETRY_MS).catch(() => {});
      // Only the product's own errors are known to quote no content.
      const told =
        excerpts || error instanceof CountersignError
          ? message
          : `To read why: ${run ? "the worker's log" : `countersign status ${shellWord(taskId)}`}`;
      throw Object.assign(ApplicationFailure.create({ message: told, nonRetryable: hopeless }), { stack: '' });
    } finally {
      clearInterval(heartbeat);
    }
  };
}

function allSupervised<Steps extends object>(services: Services, steps: Steps): Steps {
  return Object.fromEntries(Object.entries(steps).map(([name, step]) => [name, supervised(services, step)])) as Steps;
}

/** A wait that ends by itself or with a signature is no trouble, and neither is a result that was wanted. */
const UNTROUBLED = [
  'ok',
  'empty',
  'edited',
  'stopped',
  'awaiting_approval',
  'rate_limited',
  'pending',
  'blocked',
  'held',
  'settlement',
  'children',
  'worker',
];

/** A call in trouble fails its activity, so that it is not green in the Temporal UI. The workflow takes the report out again. */
function failOnTrouble(report: Report): Report {
  const { status = '', label } = report;
  if (UNTROUBLED.includes(status)) return report;
  const message = [status.replace('_', ' '), excerpt(report.wait?.detail ?? report.excerpt ?? label ?? '')];
  const failure = { type: TROUBLE, message: message.filter(Boolean).join(': '), details: [report], nonRetryable: true };
  throw Object.assign(ApplicationFailure.create(failure), { stack: '' });
}

export function toolActivities(services: Services): ToolActivities {
  const steps = toolSteps(services);
  const observed: Activities['runTool'] = (call) => observeCall(call.taskId, call.key, () => steps.runTool(call));
  const activities = allSupervised(services, { ...steps, runTool: observed });
  return { ...activities, runTool: (call) => activities.runTool(call).then(failOnTrouble) };
}

export function loopActivities(services: LoopServices): Activities {
  return { ...toolActivities(services), ...allSupervised(services, loopSteps(services)) };
}
