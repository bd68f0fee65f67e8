// Follows docs/recovery.md: its commands are read from the page.
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { createClient } from 'countersign';
import { testApprover } from 'countersign/testing';
import { expect, inject, test } from 'vitest';
import { findPostgres } from '../../local/find-postgres.js';
import { createDatabase } from '../../store/schema.js';
import { CLI, cli, folderWith } from '../support/cli.js';
import { paymentDesk, puppet, statuses } from '../support/desk.js';
import { eventually, sharedStack } from '../support/stack.js';

const [first, second] = ['first', 'second'].map((subject) => testApprover({ subject }));
const cwd = folderWith({ 'first.pem': first.key });
const [backUp, restore, enterPayment, afterTemporal] = [
  ...readFileSync('docs/recovery.md', 'utf8').matchAll(/```sh\n(.*?)```/gs),
].map(([, commands]) => commands);
const binDir = await findPostgres({ account: process.getuid() === 0 ? { uid: 65534, gid: 65534 } : undefined });

async function follow(commands, env) {
  const script = `set -e; countersign() { "${process.execPath}" "${CLI}" "$@"; }\n${commands}`;
  const options = { cwd, env: { ...env, PATH: `${binDir}:${process.env.PATH}` } };
  return (await promisify(execFile)('sh', ['-c', script], options)).stdout;
}

const [restoring, failing, losing] = await Promise.all([sharedStack(), sharedStack(), sharedStack()]);

function office({ stack, client, start, requestOf }) {
  const [desk, events] = [paymentDesk(), []];
  const config = {
    tools: [desk.tool({ effect: 'write' })],
    agents: [puppet()],
    approvers: [first.entry, second.entry],
    notify: (event) => events.push(event),
  };
  const pay = (invoice, id) => start('puppet', { id, input: { steps: [invoice.pay] } });
  return { desk, events, pay, deploy: (env) => stack.startWorker(config, { env }), client, requestOf };
}

test.concurrent('a database restored from an older dump pays nothing again', async ({ onTestFinished }) => {
  const { stack } = restoring;
  const { desk, events, pay, deploy, client, requestOf } = office(restoring);
  const [signedLate, forgotten, ghost, onPaper] = [{}, { policy: 'none' }, {}, { policy: 'none' }].map(desk.invoice);
  const worker = await deploy();
  const parked = await pay(signedLate);
  const request = await requestOf(parked);
  await follow(backUp, stack.env);
  await client.decide({ request, verdict: 'approve', key: first.key });
  await Promise.all([client.result(parked), client.result(await pay(forgotten)), requestOf(await pay(ghost, 'ghost'))]);
  const freezing = ['freeze', '--tenant', 'globex', '--reason', 'Suspected fraud.', '--json'];
  const fraud = JSON.parse((await cli(freezing, { cwd, env: stack.env })).stdout);
  await eventually(async () => (await restoring.rows('select from stops where details is not null')).length === 0);
  await worker.shutdown();

  const DATABASE_URL = await createDatabase(inject('servers').databaseUrl, `${stack.env.TEMPORAL_NAMESPACE}_restored`);
  const env = { ...stack.env, DATABASE_URL };
  const [load, ...mend] = restore.trim().split('\n');
  await follow(load, env);
  expect((await cli(['audit', 'export', parked.taskId], { cwd, env })).stderr).toContain('gone back in time');
  const keyless = await cli(['recover'], { cwd, env: { ...env, COUNTERSIGN_DEPLOYMENT_KEYS: '' } });
  expect(keyless.stderr).toMatch(/Nothing was entered.*COUNTERSIGN_DEPLOYMENT_KEYS/);
  const restored = createClient({ env });
  onTestFinished(restored.close);
  const payAgain = async (invoice, id) =>
    restored.start({
      agent: 'puppet',
      goal: 'Do the work.',
      id,
      input: { steps: [invoice.pay] },
      token: await stack.token(),
    });
  const queued = await payAgain({ pay: 'Done.' }, 'queued');
  const report = await follow([...mend, enterPayment.replace('INV-7', onPaper.id)].join('\n'), env);
  expect(report, 'no worker has taken it, so it is not forgotten').not.toContain(queued.taskId);
  for (const text of [signedLate.id, forgotten.id, 'acme/ghost', fraud.id]) expect(report).toContain(text);
  await deploy({ DATABASE_URL });
  const again = await Promise.all([signedLate, forgotten, onPaper].map((invoice) => payAgain(invoice)));
  const doubts = await eventually(async () => {
    const inbox = await restored.pending();
    return inbox.length === 3 && inbox.every(({ kind }) => kind === 'unknown_outcome') && inbox;
  });
  for (const doubt of doubts) await restored.decide({ request: doubt, verdict: 'applied', key: first.key });
  const [unfreeze] = /(?<=countersign )unfreeze \S+/.exec(report);
  expect((await cli([...unfreeze.split(' '), '--key', 'first.pem', '--yes'], { cwd, env })).code).toBe(0);

  const ends = await Promise.all(again.map(restored.result));
  expect(ends.flatMap(statuses)).toEqual(['ok', 'ok', 'conflict']);
  expect([signedLate, forgotten, onPaper].map(({ id }) => desk.paid(id).length)).toEqual([1, 1, 0]);
  expect((await payAgain(ghost, 'ghost')).error, 'its ID is free').toBeUndefined();
  await eventually(() => events.some(({ type, taskId }) => type === 'task.failed' && taskId === parked.taskId));
});

test.concurrent('tasks that find their rows gone raise events, and the next recovery lists them', async () => {
  const { stack, rows, temporal } = failing;
  const { desk, events, pay, deploy, requestOf } = office(failing);
  const tasks = [await pay(desk.invoice(), 'queued-in-the-replica')];
  await rows('create table replica as table submissions');
  await deploy();
  tasks.push(await pay(desk.invoice(), 'unknown-to-the-replica'));
  const taskIds = tasks.map(({ taskId }) => taskId);
  await Promise.all(tasks.map((task) => requestOf(task)));
  await rows(`set local session_replication_role = replica;
    delete from requests; delete from calls; delete from turns; delete from tasks;
    insert into submissions table replica`);
  for (const taskId of taskIds) await temporal.workflow.getHandle(taskId).signal('recheck');
  await eventually(async () => (await temporal.workflow.count("ExecutionStatus = 'Failed'")).count === 2);
  const failures = () => events.filter(({ type, error }) => type === 'task.failed' && error.code === 'forgotten');
  await eventually(() => taskIds.every((id) => failures().some(({ taskId }) => taskId === id)));

  const recover = async () =>
    JSON.parse((await cli(['recover', '--restored', '--json'], { cwd, env: stack.env })).stdout);
  expect([(await recover()).forgotten, (await recover()).forgotten]).toEqual([taskIds, []]);
});

test.concurrent('tasks, signatures and schedules come back after Temporal is lost', async () => {
  const { stack, service, rows, temporal, forget } = losing;
  const { desk, events, pay, deploy, client, requestOf } = office(losing);
  const invoice = desk.invoice({ policy: { role: 'approver', quorum: 2 } });
  await deploy();
  const task = await pay(invoice);
  const request = await requestOf(task);
  await client.decide({ request, verdict: 'approve', key: first.key });
  const yearly = { name: 'yearly', agent: 'puppet', goal: 'Pay.', cron: '0 0 29 2 *' };
  const { id } = await service.call('createSchedule', yearly, { token: await stack.token() });

  await temporal.schedule.getHandle(id).delete();
  await forget(task.taskId);
  await rows("update tasks set checked_at = 'epoch'");
  await eventually(() => events.some(({ type }) => type === 'task.lost'));
  expect((await client.status(task)).waitingFor).toContainEqual(expect.objectContaining({ what: 'lost' }));

  expect(await follow(afterTemporal, stack.env)).toContain(task.taskId);
  expect(await requestOf(task)).toMatchObject({ id: request.id, signatures: [{ subject: 'first' }] });
  await client.decide({ request, verdict: 'approve', key: second.key });
  expect([statuses(await client.result(task)), desk.paid(invoice.id).length]).toEqual([['ok'], 1]);
  expect((await service.call('listSchedules', {})).schedules).toMatchObject([{ id, state: 'active' }]);
});
