export { agentTask } from './agent-task.js';
// Temporal has `settleEffect` on record as the workflow's type.
export { checkSettlements, grantSchedule, lookAfterEffect as settleEffect } from './errands.js';
export { paymentRun } from './payment-run.js';
