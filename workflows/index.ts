export { agentTask } from './agent-task.js';
export { checkSettlements } from './check-settlements.js';
export { grantSchedule } from './grant-schedule.js';
export { settleEffect } from './settle-effect.js';
