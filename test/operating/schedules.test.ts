import { defineAgent, defineTool, outcome, z } from 'countersign';
import { scriptedModel, testApprover } from 'countersign/testing';
import { afterAll, expect, test } from 'vitest';
import { isOnCalendar, isRepeatedTime, nextFiring } from '../../auth/calendar.js';
import { newDeploymentSecret } from '../../auth/deployment-keys.js';
import { loadSettings } from '../../config/settings.js';
import { setUp } from '../../config/setup.js';
import { fingerprintOf } from '../../protocol/work.js';
import { renewSchedules } from '../../service/calendars.js';
import { schedulesFire } from '../../service/doctor/schedules.js';
import { forgottenSchedules, recoverSchedules } from '../../service/maintenance/recover-schedules.js';
import { revoke } from '../../store/ending.js';
import { findSchedules } from '../../store/schedules.js';
import { addTask } from '../../store/tasks.js';
import { createLink } from '../../temporal/link.js';
import { cliHere } from '../support/cli.js';
import { eventually, sharedStack } from '../support/stack.js';

const { stack, client, service, temporal, rows } = await sharedStack();
const link = createLink(loadSettings(stack.env));
const listed = async () => (await service.call('listSchedules', {})).schedules;
const remove = (name) => service.call('deleteSchedule', { name });
afterAll(async () => {
  for (const { id } of await listed()) await remove(id);
  await link.close();
});

const events = [];
const config = {
  notify: (event) => events.push(event),
  approvers: [testApprover().entry],
  tools: [
    defineTool({
      name: 'look',
      description: 'Say who asks.',
      effect: 'read',
      direct: true,
      input: z.object({}),
      run: (_, { identity, input, scheduledAt }) => ({ ...identity, input, scheduledAt }),
    }),
    defineTool({
      name: 'pay',
      description: 'Pay.',
      effect: 'destructive',
      input: z.object({}),
      repeatable: true,
      run: () => outcome.ok({}),
    }),
  ],
  agents: [
    defineAgent({
      name: 'clerk',
      instructions: 'Call the tool that the goal names.',
      model: scriptedModel(({ goal, results: [result] }) => (result ? JSON.stringify(result.data) : { tool: goal })),
    }),
  ],
};
const errors = [];
const log = { debug() {}, info() {}, warn() {}, error: (fields) => errors.push(fields) };
const worker = await stack.startWorker(config, { log });

const token = await stack.token({ scopes: ['books:read'] });
const schedule = (...args) =>
  cliHere(['schedule', ...args, '--json'], { env: { ...stack.env, COUNTERSIGN_TOKEN: token } });
// The schedule fires on New Year's Day alone, so the tests say when it fires.
const create = (name, { token: own = token, ...more } = {}) =>
  service.call('createSchedule', { name, agent: 'clerk', goal: 'look', cron: '0 0 1 1 *', ...more }, { token: own });
const seen = async (task) => JSON.parse((await client.result(task)).output);

const hourly = async (name, more = {}) => {
  await create(name, { cron: '0 * * * *', ...more });
  await temporal.schedule.getHandle(`acme/${name}`).pause();
  await rows(`update schedules set active_at = now() - interval '30 d' where name = $1`, name);
};
const thisHour = Math.floor(Date.now() / 3_600_000);
const hoursAgo = (hours) => new Date((thisHour - hours) * 3_600_000);

/** Starts a firing as anyone with access to Temporal can. */
async function fire(name, time, args = []) {
  const workflowId = `acme/${name}-${time.toJSON().replace('.000', '')}`;
  await temporal.workflow.execute('agentTask', { workflowId, taskQueue: 'countersign', args }).catch(() => {});
  return client.result(workflowId);
}
const doctor = async (changes) => schedulesFire(link, await setUp({ ...config, ...changes }, log));
const refusalOf = async (name, time) => (await fire(name, time)).error?.message;

test('firings go on while earlier ones wait for a signature, each as a task of its own', async () => {
  const created = await schedule('create', 'often', 'clerk', 'pay', '--cron', '* * * * * *');
  expect(created.json).toMatchObject({ id: 'acme/often', state: 'active' });
  const requests = await eventually(async () => {
    const open = await client.pending({ batch: 'often' });
    return open.length >= 2 && open;
  });
  await temporal.schedule.getHandle('acme/often').pause();
  expect(requests[0]).toMatchObject({
    taskId: expect.stringMatching(/^acme\/often-\d{4}-.*Z$/),
    requester: 'test-user',
  });
  expect((await schedule('list')).json).toMatchObject([{ id: 'acme/often', state: 'paused', nextFiring: null }]);
  expect((await schedule('delete', 'often')).json.state).toBe('deleted');
  expect(await listed()).toEqual([]);
});

test('a firing runs the granted work as the granting caller, whatever it is started with', async () => {
  await hourly('fixed', { input: { account: 1 } });
  const task = await fire('fixed', hoursAgo(2), [{ agent: 'clerk', goal: 'pay', input: { account: 2 } }]);
  const scheduledAt = hoursAgo(2).toJSON();
  const granted = { tenant: 'acme', subject: 'test-user', scopes: ['books:read'], input: { account: 1 } };
  expect(await seen(task)).toEqual({ ...granted, scheduledAt });
  expect(await fire('fixed', hoursAgo(2))).toEqual(task);
});

test('the grant covers no other time', async () => {
  await hourly('strict');
  expect(await refusalOf('strict', new Date(hoursAgo(1).getTime() + 60_000))).toContain('not on its calendar');
  expect(await refusalOf('strict', hoursAgo(-2))).toContain('in the future');
  expect(await refusalOf('strict', hoursAgo(8 * 24))).toContain('more than 7d ago');
  expect(await refusalOf('nobody', hoursAgo(1))).toContain('neither a token nor a schedule');

  await service.call('pauseSchedule', { name: 'strict' });
  expect(await refusalOf('strict', hoursAgo(1))).toContain('it is paused');
  expect((await schedule('resume', 'acme/strict')).json.state).toBe('active');
  expect(await refusalOf('strict', hoursAgo(1))).toContain('before it was created or last resumed');
});

test('Temporal and admission read a calendar alike', async () => {
  const calendar = { cron: '15 6,18 1 */2 MON,7', timeZone: 'America/New_York' };
  await create('alike', calendar);
  const times = (await temporal.schedule.getHandle('acme/alike').describe()).info.nextActionTimes;
  expect(times.length).toBeGreaterThan(4);
  expect(times.slice(1)).toEqual(times.slice(0, -1).map((time) => nextFiring(calendar, time)));
});

/** When Temporal would fire it in the coming year. */
async function firingsInTemporal(scheduleId, from) {
  const [startTime, endTime] = [from.getTime(), from.getTime() + 366 * 86_400_000].map((ms) => ({
    seconds: ms / 1000,
  }));
  const { namespace } = temporal.options;
  const matching = await temporal.workflowService.listScheduleMatchingTimes({
    namespace,
    scheduleId,
    startTime,
    endTime,
  });
  return matching.startTime.map(({ seconds }) => new Date(Number(seconds) * 1000));
}

test.each([
  ['berlin', { cron: '30 2 * * *', timeZone: 'Europe/Berlin' }],
  ['london', { cron: '30 1 * * *', timeZone: 'Europe/London' }],
  ['santiago', { cron: '0 0 * * *', timeZone: 'America/Santiago' }],
  ['lord-howe', { cron: '15 2 * * *', timeZone: 'Australia/Lord_Howe' }],
])('in %s every day has one firing, though the clocks skip and repeat its time', async (name, calendar) => {
  await create(name, calendar);
  const from = hoursAgo(-24);
  const fired = await firingsInTemporal(`acme/${name}`, from);
  const admitted = fired.filter((time) => isOnCalendar(calendar, time));
  const days = new Set(admitted.map((time) => time.toLocaleDateString('en', calendar)));
  expect(admitted.length).toBeGreaterThan(360);
  expect(days.size).toBe(admitted.length);
  expect(admitted.slice(1)).toEqual(admitted.slice(0, -1).map((time) => nextFiring(calendar, time)));
  expect(fired.filter((time) => !isOnCalendar(calendar, time) && !isRepeatedTime(calendar, time))).toEqual([]);
});

test('migrating gives an older schedule its skipped times, and leaves it paused', async () => {
  await create('older', { cron: '30 2 * * *', timeZone: 'Europe/Berlin' });
  const [handle, from] = [temporal.schedule.getHandle('acme/older'), hoursAgo(-24)];
  const whole = await firingsInTemporal('acme/older', from);
  const spec = { calendars: [{ hour: 2, minute: 30, comment: '30 2 * * *' }], timezone: 'Europe/Berlin' };
  await handle.update((latest) => ({ ...latest, spec, state: { paused: true } }));
  const { action } = await handle.describe();
  expect(await firingsInTemporal('acme/older', from)).not.toEqual(whole);
  await renewSchedules(link);
  expect(await firingsInTemporal('acme/older', from)).toEqual(whole);
  expect(await handle.describe()).toMatchObject({ state: { paused: true }, action });
});

test("no caller can take a firing's ID, by the client or the door", async () => {
  await hourly('wages');
  const id = `wages-${hoursAgo(1).toJSON().replace('.000', '')}`;
  const work = { agent: 'clerk', goal: 'look' };
  await expect(client.start({ ...work, id, token })).rejects.toThrow('keeps for each firing');
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json', 'idempotency-key': id };
  const atDoor = await fetch(`${await stack.serve()}/v1/tasks`, {
    method: 'POST',
    headers,
    body: JSON.stringify(work),
  });
  expect(atDoor.status).toBe(409);
  await expect(temporal.workflow.getHandle(`acme/${id}`).describe()).rejects.toThrow('not found');
  expect((await fire('wages', hoursAgo(1))).status).toBe('completed');
});

test("an earlier release's task with a firing's ID is still found by its caller, and the firing is reported", async () => {
  await hourly('squatted');
  const id = `squatted-${hoursAgo(1).toJSON().replace('.000', '')}`;
  const [workflowId, work] = [`acme/${id}`, { agent: 'clerk', goal: 'look' }];
  const fingerprint = fingerprintOf(work);
  const caller = { tenant: 'acme', subject: 'test-user', scopes: [], grantedAt: new Date() };
  await link.database.transaction((sql) =>
    addTask(sql, { ...caller, ...work, id: workflowId, input: null, fingerprint }),
  );
  await temporal.workflow.execute('agentTask', { workflowId, taskQueue: 'countersign' });
  expect((await client.start({ ...work, id, token })).status).toBe('completed');

  await fire('squatted', hoursAgo(1));
  const { reason } = await eventually(() => events.find(({ schedule }) => schedule === 'acme/squatted'));
  expect(reason).toContain('A task of test-user has its ID');
});

test("a trigger runs under its own caller's token", async () => {
  await create('manual');
  const { json } = await schedule('trigger', 'manual', '--token', await stack.token({ subject: 'night-shift' }));
  const { subject, scopes, scheduledAt } = await seen(json.taskId);
  expect([subject, scopes]).toEqual(['night-shift', []]);
  expect(Date.now() - Date.parse(scheduledAt)).toBeLessThan(90_000);
  const foreign = await schedule('trigger', 'manual', '--token', await stack.token({ tenant: 'other' }));
  expect(foreign.json.error.message).toContain('not for the tenant');
});

test('creating is refused for a bad token or agent, and is safe to repeat', async () => {
  await expect(create('bad', { token: `${token.slice(0, -4)}AAAA` })).rejects.toThrow('signature does not match');
  await expect(create('bad', { agent: 'nobody' })).rejects.toThrow('There is no agent "nobody"');
  await expect(create('a/b')).rejects.toThrow('cannot name a schedule');
  expect(await create('twice')).toEqual(await create('twice'));
  await expect(create('twice', { goal: 'pay' })).rejects.toThrow('Delete it first');
});

test('deleting ends the grant, and its request cannot be replayed', async () => {
  await hourly('gone');
  const [granted] = await findSchedules(link.sql, 'gone');
  await remove('gone');
  const { events } = await temporal.workflow.getHandle(granted.grantId).fetchHistory();
  const envelope = JSON.parse(Buffer.from(events[0].workflowExecutionStartedEventAttributes.input.payloads[0].data));
  const replay = { workflowId: granted.grantId, taskQueue: 'countersign' };
  expect((await temporal.workflow.execute('grantSchedule', { ...replay, args: [envelope] })).status).toBe('refused');
  await expect(temporal.workflow.execute('agentTask', { ...replay, args: [{ envelope }] })).rejects.toThrow();
  expect(await refusalOf('gone', hoursAgo(1))).toContain('neither a token nor a schedule');
});

test('revoking its subject ends the grant, and a new token can make another', async () => {
  const leaver = () => stack.token({ subject: 'leaver' });
  const old = await leaver();
  await hourly('left', { token: old });
  await revoke(link.database, 'acme', 'leaver');
  expect(await refusalOf('left', hoursAgo(1))).toContain('the grant of leaver was revoked');
  expect(errors.at(-1)).toMatchObject({ taskId: expect.stringContaining('acme/left-') });
  expect(await eventually(() => events.find(({ schedule }) => schedule === 'acme/left'))).toMatchObject({
    type: 'schedule.refused',
    tenant: 'acme',
    scheduledAt: hoursAgo(1).toJSON(),
    reason: expect.stringContaining('was revoked'),
  });
  await expect(doctor()).rejects.toThrow('acme/left cannot fire: the grant of leaver was revoked');
  await expect(create('left', { token: old })).rejects.toThrow('was revoked');
  expect((await create('left', { token: await leaver() })).state).toBe('active');
});

test('doctor finds a schedule that a deploy has broken or Temporal has lost, and creating it again restores it', async () => {
  await create('fragile');
  const [clerk] = config.agents;
  await expect(doctor({ agents: [{ ...clerk, name: 'other' }] })).rejects.toThrow('has no agent "clerk"');
  await expect(doctor({ agents: [{ ...clerk, input: z.string() }] })).rejects.toThrow('no longer fits');
  await temporal.schedule.getHandle('acme/fragile').delete();
  await expect(doctor()).rejects.toThrow('acme/fragile cannot fire: Temporal has lost it');
  await create('fragile');
  expect(await doctor()).toMatch(/^\d+ can fire/);
});

test("doctor holds a direct call's schedule against its tool", async () => {
  await schedule('create', 'direct', '--tool', 'look', '--args', '{}', '--cron', '0 0 1 1 *');
  expect(await doctor()).toMatch(/^\d+ can fire/);
  const [look, pay] = config.tools;
  const doctorWith = (changes) => doctor({ tools: [{ ...look, ...changes }, pay] });
  await expect(doctorWith({ direct: false })).rejects.toThrow('has no direct tool "look"');
  await expect(doctorWith({ input: z.object({ at: z.string() }) })).rejects.toThrow('no longer fit the tool "look"');
});

test('after a restore no schedule is revived, and those that either store lacks are reported', async () => {
  for (const { id } of await listed()) await remove(id);
  for (const name of ['kept', 'deleted', 'replaced', 'halted']) await create(name);
  await rows('create table backup as select * from schedules');
  for (const name of ['deleted', 'replaced']) await remove(name);
  await service.call('pauseSchedule', { name: 'halted' });
  for (const name of ['replaced', 'newer']) await create(name, { goal: 'pay' });
  await rows('delete from schedules');
  await rows('insert into schedules select * from backup');

  // Temporal's list of schedules lags.
  await eventually(async () => (await forgottenSchedules(link)).length === 2);
  expect(await recoverSchedules(link, true)).toEqual({
    schedules: [],
    pausedSchedules: ['acme/deleted', 'acme/halted', 'acme/replaced'],
    forgottenSchedules: ['acme/newer', 'acme/replaced'],
  });
  expect((await recoverSchedules(link, false)).schedules, 'nor by a second run').toEqual([]);
  const active = (await listed()).filter(({ state }) => state === 'active');
  expect(active).toMatchObject([{ id: 'acme/kept' }]);

  await expect(doctor()).rejects.toThrow('acme/newer cannot fire: the database has forgotten it');
  expect((await schedule('delete', 'acme/newer')).json.state).toBe('deleted');
  for (const name of ['deleted', 'replaced'])
    expect((await service.call('resumeSchedule', { name })).state).toBe('active');
  expect(await doctor()).toBe('3 can fire');
});

test('a schedule outlives the deployment key that it was made under', async () => {
  await hourly('lasting');
  await worker.shutdown();
  await stack.startWorker(config, { env: { COUNTERSIGN_DEPLOYMENT_KEYS: newDeploymentSecret() } });
  expect((await fire('lasting', hoursAgo(1))).status).toBe('completed');
});
