// Holds with real workers and workflows. Their rules are tested on PostgreSQL alone, in test/engine/.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { setFreeze } from '../../engine/holds/freezes.js';
import { requestRelease } from '../../engine/requests/release.js';
import { effectWorkflowId } from '../../protocol/ids.js';
import { ATTENTION } from '../../protocol/messages.js';
import { openDatabase } from '../../store/database.js';
import { answers, lostRequest, works } from '../support/bank.js';
import { cli, folderWith } from '../support/cli.js';
import { eventually } from '../support/stack.js';
import { call, openOffice, statuses } from './office.js';

const office = await openOffice();
const { stack, client, temporal, rows, bank, operator, desk, requestOf, sign, reaches, waitsFor, newTenant } = office;
const database = openDatabase(stack.databaseUrl);
afterAll(database.close);
await office.startWorker();

const cwd = folderWith({ 'operator.pem': operator.key });
const asOperator = (...args) => cli([...args, '--key', 'operator.pem', '--yes', '--json'], { cwd, env: stack.env });
const freeze = (tenant) => setFreeze(database, { tenant, reason: 'A drill.', by: 'test' });

describe.concurrent('when its worker is killed during the hold,', () => {
  const killed = desk('killed');
  const limits = [
    { currency: 'EUR', max: '100.00', per: '24h', whenExceeded: 'wait', tools: ['pay_lookup'] },
    // Once there are limits, every tool with an amount needs one.
    { currency: 'EUR', max: '1000000.00', per: '24h' },
  ];
  const setProbe = (tenant, span) =>
    rows('update breakers set probe_at = now() + $2::interval where tenant = $1', tenant, span);
  // Each brings its hold about, and gives the tool that it holds and what ends it.
  const causes = {
    async frozen(tenant) {
      const { id } = await freeze(tenant);
      return ['pay_none', () => asOperator('unfreeze', id)];
    },
    async not_before(_, { facts }) {
      // A cut-off that stays just ahead, however slow the machine is.
      let aheadMs = 4000;
      Object.defineProperty(facts, 'dueAt', { enumerable: true, get: () => new Date(Date.now() + aheadMs) });
      return ['pay_due', () => (aheadMs = -1000)];
    },
    async limit(tenant) {
      const first = await client.result(await killed.pay('pay_lookup', bank.invoice(), { tenant }));
      return ['pay_lookup', () => office.age(first, '25h')];
    },
    async breaker(tenant) {
      await reaches(await killed.pay('pay_fragile', bank.invoice().on('pay', lostRequest), { tenant }), 'unknown');
      await setProbe(tenant, '1 h');
      return ['pay_fragile', () => setProbe(tenant, '0')];
    },
  };
  const held = {};

  beforeAll(async () => {
    const worker = await killed.startProcess({ limits });
    await Promise.all(
      Object.entries(causes).map(async ([hold, cause]) => {
        const [tenant, invoice] = [newTenant(), bank.invoice()];
        const [tool, end] = await cause(tenant, invoice);
        const task = await killed.pay(tool, invoice, { tenant });
        held[hold] = { task, invoice, end, wait: await waitsFor(task, 'held') };
      }),
    );
    await worker.kill();
    await office.startWorker({ limits }, 'killed');
  });

  test.each(Object.keys(causes))('a call held as %s stays held, and is then sent once', async (hold) => {
    const { task, invoice, end, wait } = held[hold];
    expect([wait.hold, (await waitsFor(task, 'held')).hold, invoice.requests.pay]).toEqual([hold, hold, []]);
    await end();
    expect([statuses(await client.result(task)), invoice.requests.pay.length]).toEqual([['applied'], 1]);
  });
});

describe.concurrent('an operator', () => {
  test('finds few doubts after a dead bank, and clears them with one command', { timeout: 240_000 }, async () => {
    const [tenant, inFlight, breaker] = [newTenant(), 4, 10];
    const waves = Array.from({ length: 6 }, () => Array.from({ length: inFlight }, () => bank.invoice()));
    const invoices = waves.flat().map((invoice) => invoice.on('pay', lostRequest));
    const [started, tasks] = [Date.now(), []];
    for (const wave of waves) {
      const turn = wave.map((invoice) => call('hasty_none', invoice));
      const task = await office.start([turn], { agent: 'hasty_none', tenant });
      await eventually(async () => (await client.status(task)).waitingFor?.length === inFlight);
      tasks.push(task);
    }
    for (const invoice of invoices) invoice.on('pay', works);
    // The first probe is two seconds after the trouble began, and each doubles that.
    const probes = Math.log2((Date.now() - started) / 1000);
    const doubts = await eventually(async () => {
      const sent = invoices.flatMap(({ requests }) => requests.pay).filter(({ status }) => status !== 201);
      const open = await client.pending({ tenant });
      return open.length === sent.length && open;
    });
    expect(doubts.length).toBeLessThanOrEqual(inFlight + breaker + probes);

    await Promise.all(doubts.map(office.quiet));
    expect(await asOperator('resolve', '--tenant', tenant, '--retry')).toMatchObject({ code: 0 });
    await Promise.all(tasks.map(client.result));
    expect(invoices.map(({ payments }) => payments.length)).toEqual(invoices.map(() => 1));
  });

  test('can still sign a release whose workflow went missing', async () => {
    const task = await client.result(await office.pay('pay_none', bank.invoice()));
    const [{ key }] = task.effects;
    await requestRelease(database, task.taskId, key, 'It came back.', { subject: 'treasurer', verified: true });
    await eventually(() => temporal.workflow.getHandle(effectWorkflowId(task.taskId, key)).terminate());
    expect(await sign(await requestOf(task, 'release'), 'approve')).toMatchObject({ counted: true });
    await reaches(task, 'released');
  });

  const troubles = ({ pay, bank, newTenant }, tenant = newTenant()) =>
    Promise.all([
      pay('pay_none', bank.invoice().on('pay', lostRequest), { tenant }),
      pay('pay_due', bank.invoice({ dueAt: '2099-01-01' }), { tenant }),
      pay('pay_none', bank.invoice().on('pay', answers(400)), { tenant }),
      pay('pay_none', bank.invoice(), { tenant }),
    ]);

  test('can filter for money in doubt, held tasks and what was not done', async () => {
    const tenant = newTenant();
    const [doubted, held, declined, paid] = await troubles(office, tenant);
    const finds = (flag, ...tasks) =>
      eventually(async () => {
        const query = `CountersignTenant = '${tenant}' AND ${ATTENTION} = '${flag}'`;
        const found = [];
        for await (const { workflowId } of temporal.workflow.list({ query })) found.push(workflowId);
        return expect(found).toEqual(tasks.map(({ taskId }) => taskId)) ?? true;
      });
    await client.result(paid);
    await Promise.all([finds('in_doubt', doubted), finds('held', held), finds('not_done', declined)]);
    await sign(await requestOf(doubted), 'applied');
    await finds('in_doubt');
  });
});
