export { checkSettlements, settleEffect } from './after-the-send.js';
export { agentTask } from './agent-task.js';
export { grantSchedule } from './grant-schedule.js';
