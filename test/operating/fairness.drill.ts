import { TestWorkflowEnvironment } from '@temporalio/testing';
import { expect, onTestFinished, test } from 'vitest';
import { findTemporalCli } from '../../local/temporal.js';
import { fairness } from '../../service/doctor/fairness.js';

async function serverWith(isOn, partitions) {
  const extraArgs = [
    `matching.useNewMatcher=${isOn}`,
    `matching.enableFairness=${isOn}`,
    `matching.numTaskqueueReadPartitions=${partitions}`,
    `matching.numTaskqueueWritePartitions=${partitions}`,
  ].flatMap((setting) => ['--dynamic-config-value', setting]);
  const executable = { type: 'existing-path', path: await findTemporalCli() };
  const server = await TestWorkflowEnvironment.createLocal({ server: { executable, extraArgs } });
  onTestFinished(() => server.teardown());
  return server.client;
}

test('doctor sees that fairness is on', async () => {
  expect(await fairness(await serverWith(true, 1))).toBe('tenants take turns');
});

test('doctor sees that fairness is off', async () => {
  expect(await fairness(await serverWith(false, 1))).toEqual({ warning: expect.stringContaining('It is off') });
});

test('the shuffling of four partitions does not pass for fairness', async () => {
  const temporal = await serverWith(false, 4);
  const verdicts = [];
  for (let probe = 0; probe < 7; probe++) verdicts.push(await fairness(temporal));
  // The server picks partitions at random, so a rare probe may be wrong.
  expect(verdicts.filter(({ warning }) => warning?.includes('It is off')).length).toBeGreaterThanOrEqual(5);
});
