export type { LocalService } from '../local/server.js';
export type { LocalServices } from '../local/services.js';
export type { CallResult } from '../protocol/task.js';
export { fastForward, undoTask } from './after-the-send.js';
export { checkRecovery, type Fault, type RecoveryCheck, type RecoveryFinding } from './check-recovery.js';
export { type HostileOptions, hostileModel } from './hostile-model.js';
export { type ScriptedCall, type ScriptedStep, type ScriptedTurn, scriptedModel } from './scripted-model.js';
export { type Stack, type StackOptions, startStack, type TestApprover, testApprover } from './stack.js';
