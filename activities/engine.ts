// The engine's steps as a workflow calls them. Nothing here needs a running activity, so the simulator uses it too.

import { runTool } from '../engine/calls/run.js';
import type { EngineReport } from '../engine/reports.js';
import { judgeDecisions } from '../engine/requests/judge.js';
import { awaitRelease } from '../engine/requests/release.js';
import { admitLines } from '../engine/runs/admit.js';
import { advanceLines } from '../engine/runs/advance.js';
import { planRun } from '../engine/runs/plan.js';
import type { LoopServices, Services } from '../engine/services.js';
import { checkSettlement } from '../engine/settlement/check.js';
import { admit } from '../engine/tasks/admit.js';
import { finish } from '../engine/tasks/finish.js';
import { grantSchedule } from '../engine/tasks/grant-schedule.js';
import { retrieve } from '../engine/turns/retrieve.js';
import { callModel } from '../engine/turns/step.js';
import type { Activities, Report } from '../protocol/messages.js';
import { forTemporal } from './references.js';

/** An edit is judged on its tool's queue, since that takes the tool's preview. */
export type ToolActivities = Pick<Activities, 'runTool' | 'advanceLines' | 'judgeDecisions' | 'checkSettlement'>;

function reporting<Input>(
  { excerpts }: Services,
  step: (input: Input) => Promise<EngineReport>,
): (input: Input) => Promise<Report> {
  return async (input) => forTemporal(await step(input), excerpts);
}

export function toolSteps(services: Services): ToolActivities {
  return {
    runTool: reporting(services, runTool(services)),
    advanceLines: advanceLines(services),
    judgeDecisions: (judging) => judgeDecisions(services, judging),
    checkSettlement: checkSettlement(services),
  };
}

export function loopSteps(services: LoopServices): Omit<Activities, keyof ToolActivities> {
  return {
    admit: reporting(services, admit(services)),
    admitLines: admitLines(services),
    planRun: planRun(services),
    callModel: reporting(services, callModel(services)),
    awaitRelease: reporting(services, awaitRelease(services)),
    finish: reporting(services, finish(services)),
    grantSchedule: grantSchedule(services),
    async retrieve(input) {
      const { query, ...found } = await retrieve(services)(input);
      return services.excerpts ? { query, ...found } : { tools: found.tools };
    },
  };
}
