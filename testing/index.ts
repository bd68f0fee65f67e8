export { fastForward, undoTask } from './after-the-send.js';
export { type TestApprover, testApprover } from './approver.js';
export { checkRecovery } from './check-recovery.js';
export { type ScriptedStep, type ScriptedTurn, scriptedModel } from './scripted-model.js';
export { type Stack, startStack } from './stack.js';
