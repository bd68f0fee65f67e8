export { agentTask } from './agent-task.js';
export { settleEffect } from './settle-effect.js';
