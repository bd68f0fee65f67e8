import { expect, test } from 'vitest';
import { FAULTS, planRun } from './plan.js';

test('the seed decides the plan', () => {
  const planOf = (seed) => planRun({ seed, tasks: 101 });
  expect(planOf(1)).toEqual(planOf(1));
  expect(planOf(1)).not.toEqual(planOf(2));
  expect(planOf(1).flatMap(({ tasks }) => tasks)).toHaveLength(101);
});

test('in a run of 1,000 tasks, every kind of fault strikes three times', () => {
  const kinds = planRun({ seed: 1, tasks: 1000 }).map(({ fault }) => fault.kind);
  expect(kinds.sort()).toEqual([...FAULTS, ...FAULTS, ...FAULTS].sort());
});
