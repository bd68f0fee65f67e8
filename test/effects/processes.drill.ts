import pg from 'pg';
import { beforeAll, describe, expect, test } from 'vitest';
import { hold, works } from '../support/bank.js';
import { MODES } from '../support/bank-tools.mjs';
import { eventually } from '../support/stack.js';
import { call, openOffice, statuses } from './office.js';

const office = await openOffice();
const { stack, client, rows, bank, approver, desk, requestOf, sign, reaches, effectOf, newTenant } = office;

/** Starts a payment, and returns once the bank has committed it and is holding back its answer. */
async function committed({ pay }, tool) {
  const answer = hold('answer');
  const invoice = bank.invoice().on('pay', answer, works);
  const task = await pay(tool, invoice);
  await answer.reached;
  return { invoice, task, answer };
}

describe.concurrent('after kill -9', () => {
  const killed = desk('killed');
  const [email, wire] = [bank.invoice(), bank.invoice()];
  const [fresh, stale] = [{}, {}];
  const mixedTurn = { taskId: 'acme/mixed' };

  beforeAll(async () => {
    const worker = await killed.startProcess();
    await killed.start([[call('send_email', email), call('wire_funds', wire)]], { id: 'mixed' });
    await Promise.all([
      ...MODES.map(async (mode) => (fresh[mode] = await committed(killed, `pay_${mode}`))),
      ...['resend', 'both'].map(async (mode) => (stale[mode] = await committed(killed, `pay_${mode}`))),
      eventually(() => email.payments.length).then(() => reaches(mixedTurn, 'applied')),
      requestOf(mixedTurn, 'approval'),
    ]);
    await worker.kill();
    for (const { task, invoice } of Object.values(stale)) {
      await office.age(task, '25h');
      invoice.keys.clear();
    }
    await killed.startProcess();
  });

  test.each(MODES)("between the bank's commit and the ledger's write, recovery by %s pays once", async (mode) => {
    const { task, invoice } = fresh[mode];
    if (mode === 'none') await sign(await requestOf(task), 'applied');
    expect(await client.result(task)).toMatchObject({ status: 'completed', effects: [{ status: 'applied' }] });
    expect(invoice.payments).toHaveLength(1);
  });

  test('and an outage longer than the provider keeps keys, a person is asked', async () => {
    await requestOf(stale.resend.task);
    expect(stale.resend.invoice.requests.pay).toHaveLength(1);
  });

  test('and an outage longer than the provider keeps keys, a lookup settles it', async () => {
    expect(statuses(await client.result(stale.both.task))).toEqual(['applied']);
    expect(stale.both.invoice.requests.pay).toHaveLength(1);
  });

  test('a turn with an email and a gated wire sends one of each', async () => {
    await sign(await requestOf(mixedTurn, 'approval'), 'approve', { by: approver });
    expect(statuses(await client.result(mixedTurn))).toEqual(['applied', 'applied']);
    expect([email.payments.length, wire.payments.length]).toEqual([1, 1]);
  });
});

// Not beside the kills, since a worker that is about to be killed could take this doubt over.
describe('a worker that is paused between its claim and the handler', () => {
  /** Runs `act` while the claim of an invoice is waiting to commit, which is the last thing before its handler. */
  async function duringClaim(invoice, start, act) {
    const holder = new pg.Client(stack.databaseUrl);
    await holder.connect();
    await holder.query(`
      select pg_advisory_lock(1);
      create function stall() returns trigger language plpgsql as 'begin perform pg_advisory_xact_lock(1); return null; end';
      create constraint trigger stall after insert on effects initially deferred for each row
        when (new.business_key = 'pay:${invoice.id}') execute function stall()`);
    const task = await start();
    const blocked = 'select from pg_stat_activity where $1 = any(pg_blocking_pids(pid))';
    await eventually(async () => (await rows(`${blocked} and query = 'commit'`, holder.processID)).length);
    act();
    await holder.end();
    return task;
  }

  test('sends nothing when it wakes after its deadline', async () => {
    const paused = desk('paused');
    const invoice = bank.invoice();
    const [sleeper] = await Promise.all([paused.startProcess(), desk('awake').startProcess()]);
    const task = await duringClaim(invoice, () => paused.pay('hasty_lookup', invoice), sleeper.pause);
    // Each poll that the sleeper has open would swallow a retry for five seconds. This moves the effect to another queue.
    await office.temporal.workflow.getHandle(task.taskId).terminate();
    await reaches(task, 'not_applied');
    sleeper.resume();
    const reports = `select detail from attempts where key = $1 and fence = 1 and detail::text like '%Nothing was sent%'`;
    const { key } = await effectOf(task);
    await eventually(async () => invoice.payments.length > 0 || (await rows(reports, key)).length);
    expect(invoice.payments).toEqual([]);
  });
});

describe('two workers', { concurrent: true }, () => {
  const desks = [desk('east'), desk('west')];
  const limits = [{ currency: 'EUR', max: '1000.00', per: '24h' }];
  const workers = [];
  beforeAll(async () => {
    workers.push(...(await Promise.all(desks.map(({ startProcess }) => startProcess({ limits })))));
  });

  /** Holds every preview until `count` are waiting, so that their claims race. */
  async function startTogether(invoices, count, starting) {
    const barrier = hold('answer');
    for (const invoice of invoices) invoice.on('read', barrier);
    const tasks = await Promise.all(starting());
    await eventually(() => invoices.flatMap(({ requests }) => requests.read).length >= count);
    barrier.open();
    return (await Promise.all(tasks.map(client.result))).flatMap(statuses).sort();
  }

  test.sequential('pay one invoice once, through two tools at the same moment', async () => {
    const invoice = bank.invoice();
    const ends = await startTogether([invoice], 2, () => [
      desks[0].pay('pay_none', invoice),
      desks[1].pay('pay_lookup', invoice),
    ]);
    expect(ends).toEqual(['applied', 'conflict']);
    expect(invoice.payments).toHaveLength(1);
  });

  test.sequential('send 10 of 50 payments of 99 under a limit of 1,000', async () => {
    const tenant = newTenant();
    const batches = Array.from({ length: 10 }, () => Array.from({ length: 5 }, () => bank.invoice({ amount: '99' })));
    const ends = await startTogether(batches.flat(), 50, () =>
      batches.map((batch, index) =>
        desks[index % 2].start([batch.map((invoice) => call('pay_none', invoice))], { agent: 'pay_none', tenant }),
      ),
    );
    expect(ends).toEqual([...Array(10).fill('applied'), ...Array(40).fill('limit_exceeded')]);
    expect(batches.flat().flatMap(({ payments }) => payments)).toHaveLength(10);
  });

  test.sequential('drain on SIGTERM: a payment in flight is recorded before the process ends', async () => {
    const { task, answer } = await committed(desks[0], 'pay_none');
    const exited = workers[0].terminate();
    await eventually(() => /STOPPING|DRAINING/.test(workers[0].log()));
    answer.open();
    expect(await exited).toBe(0);
    expect(await effectOf(task)).toMatchObject({ state: 'applied', in_doubt: false });
  });
});
