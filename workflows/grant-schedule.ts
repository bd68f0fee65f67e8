import { workflowInfo } from '@temporalio/workflow';
import type { Granted, Refused } from '../protocol/messages.js';
import { execute } from './activities.js';

/** Carries a sealed token to a worker, because only a worker can verify one. */
export function grantSchedule(envelope: string): Promise<Granted | Refused> {
  return execute('grantSchedule', { taskId: workflowInfo().workflowId, envelope }, { summary: 'verify the caller' });
}
