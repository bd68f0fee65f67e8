import { randomBytes, randomUUID } from 'node:crypto';
import { defaultPayloadConverter } from '@temporalio/client';
import { afterAll, expect, test } from 'vitest';
import { newDeploymentSecret, parseDeploymentKeys } from '../../auth/deployment-keys.js';
import { loadSettings } from '../../config/settings.js';
import { storesAgree } from '../../service/doctor/servers.js';
import { allWitnessNames, bindWitness } from '../../store/deployment.js';
import { createLink } from '../../temporal/link.js';
import { latestMarks, openWitness, witnessRuns } from '../../temporal/witness.js';
import { marksIn, openSignal } from '../../temporal/witness-signals.js';
import { openWorkbench } from '../engine/workbench.js';
import { sharedStack } from '../support/stack.js';

const [{ stack }, { sql }] = await Promise.all([sharedStack(), openWorkbench()]);
// The connection that `recover` and `doctor` have, with its limit on the size of an answer.
const link = createLink(loadSettings(stack.env));
const temporal = await link.use(async (client) => client);
afterAll(link.close);
const keys = parseDeploymentKeys(newDeploymentSecret());
const open = (name) => openWitness(temporal, name, async () => keys[0].publicKey);
const newRecord = (more) => ({ key: randomBytes(32).toString('hex'), fence: 1, ...more });

async function runsOf(name) {
  const runs = [];
  for await (const { signals } of witnessRuns(temporal, [name])) runs.push(signals);
  return runs;
}

test('a record can be read only with the deployment secret', async () => {
  const [name, record] = [randomUUID(), newRecord({ payee: 'Dr. Jane Roe' })];
  await open(name).record(record);
  const [[signal]] = await runsOf(name);
  expect(Buffer.from(signal.input.payloads[0].data).toString()).not.toContain('Jane');
  expect(marksIn(signal)).toEqual([{ key: record.key, fence: 1 }]);
  expect(await openSignal(temporal, signal, keys)).toEqual({ said: [record] });
  const others = parseDeploymentKeys(newDeploymentSecret());
  expect((await openSignal(temporal, signal, others)).lacks).toContain(keys[0].publicKey);
});

test('an unsealed record of format 2 is read, and a garbled one says nothing', async () => {
  const opened = (payload) => openSignal(temporal, { input: { payloads: [payload] } }, []);
  const records = [newRecord()];
  const payload = defaultPayloadConverter.toPayload(records);
  expect(await opened(payload)).toEqual({ said: records });
  expect(await opened({ ...payload, data: Buffer.from('[{"key":') })).toEqual({ said: undefined });
  const encrypted = { ...payload, metadata: { encoding: Buffer.from('binary/encrypted') } };
  expect((await opened(encrypted)).lacks).toContain('COUNTERSIGN_PAYLOAD_KEYS');
});

test('large records get a signal each, and the end of a full run is read with the start of the next', async () => {
  const name = randomUUID();
  const witness = open(name);
  const records = Array.from({ length: 12 }, () => newRecord({ input: 'x'.repeat(600_000) }));
  await Promise.all(records.map(witness.record));
  const newest = await temporal.workflow.getHandle(`witness:${name}`).fetchHistory();
  expect(newest.events.filter((event) => event.workflowExecutionSignaledEventAttributes)).toHaveLength(1);
  const latest = (await latestMarks(temporal, name)).map(({ key }) => key);
  expect(latest.slice(0, 6)).toEqual(
    records
      .map(({ key }) => key)
      .toReversed()
      .slice(0, 6),
  );
});

test('the far marks reach past the latest signals, and into the run before', async () => {
  const name = randomUUID();
  const witness = open(name);
  expect(await witness.marks('far')).toEqual([]);
  const records = Array.from({ length: 20 }, () => newRecord());
  for (const [index, record] of records.entries()) {
    if (index === 10) await temporal.workflow.getHandle(`witness:${name}`).terminate();
    await witness.record(record);
  }
  expect(await witness.marks('latest')).not.toContainEqual(records[0]);
  expect(await witness.marks('far')).toEqual(expect.arrayContaining(records));
});

test('`doctor` finds a loss behind the latest signals, in a database that no worker has compared', async () => {
  const witness = open(link.settings.taskQueue);
  await witness.record(newRecord());
  for (let sent = 0; sent < 8; sent++) await witness.record({ key: 'no mark' });
  await expect(storesAgree(link)).rejects.toThrow('gone back in time');
});

test('all task queues of a ledger have one witness', async () => {
  expect([await bindWitness(sql, 'payables'), await bindWitness(sql, 'payroll')]).toEqual(['payables', 'payables']);
  expect(await allWitnessNames(sql, 'payroll')).toContain('payables');
});
