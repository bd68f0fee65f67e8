// Temporal has `settleEffect` on record as the workflow's type.
export { checkSettlements, lookAfterEffect as settleEffect } from './after-the-send.js';
export { agentTask } from './agent-task.js';
export { grantSchedule } from './grant-schedule.js';
export { paymentRun } from './payment-run.js';
