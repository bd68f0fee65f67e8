import { proxyActivities, proxyLocalActivities } from '@temporalio/workflow';
import type { Shape } from '../history.js';
import { ANSWER } from '../job.js';

type Activities = { nothing(): Promise<void> };

const regular = proxyActivities<Activities>({ startToCloseTimeout: '1m' });
const local = proxyLocalActivities<Activities>({ startToCloseTimeout: '3s' });

export async function job(shape: Shape): Promise<string> {
  for (let done = 0; done < shape.local; done++) await local.nothing();
  for (const length of shape.stages) await Promise.all(Array.from({ length }, () => regular.nothing()));
  return ANSWER;
}
