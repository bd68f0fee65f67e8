// An older release's own code makes running workflows. They go through `countersign migrate`, and finish on today's.
import { randomBytes, randomUUID } from 'node:crypto';
import { createClient, type OpenRequest } from 'countersign';
import { testApprover } from 'countersign/testing';
import pg from 'pg';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { mintToken } from '../../auth/identity.js';
import { unlessGone } from '../../temporal/inspect.js';
import { answers, hold, lostAnswer, startBank, works } from '../support/bank.js';
import { cli, folderWith, startCli } from '../support/cli.js';
import { eventually, sharedStack } from '../support/stack.js';
import { startWorkerProcess } from '../support/worker-process.js';
import configure from './config.mjs';
import { buildRelease, hasCommit } from './old-release.js';

const RELEASES = [
  { commit: '193e2e2213d276e36eb4ab2e1a4768e22951e1a7', name: 'format 1', freezes: false, keyed: false },
  {
    commit: '8bc6d6c3d8696afd7eec19a889f088155576df9a',
    name: 'format 2, with a payload key',
    freezes: true,
    keyed: true,
  },
];
const DAY_MS = 86_400_000;
const [first, second] = ['first', 'second'].map((subject) => testApprover({ subject }));

/** Each step goes on from the one before, while the releases run side by side. */
const step = (name, body) => test(name, { concurrent: false }, body);

async function drill({ commit, freezes, keyed }) {
  const { stack, temporal, rows } = await sharedStack();
  const env = { ...stack.env, ...(keyed && { COUNTERSIGN_PAYLOAD_KEYS: `k1:${randomBytes(32).toString('base64')}` }) };
  const client = createClient({ env });
  const bank = await startBank();
  const options = { bankUrl: bank.url, approvers: [first.entry, second.entry] };
  const token = await stack.token();
  const invoices: Record<string, ReturnType<typeof bank.invoice>> = {};
  const requests: Record<string, OpenRequest> = {};
  const previewing = hold('answer');
  let release;
  let releaseWorkflow;
  let expiredAt;
  let strayedAt;
  let oldWorker;
  let oldClient;

  // The schedules are daily and not due for hours. A backfill has Temporal make the firing of some hours ago.
  const due = new Date(Date.now() - DAY_MS / 2);
  due.setUTCMinutes(0, 0, 0);
  const firingOf = (name) => `${name}-${due.toJSON().replace('.000', '')}`;
  async function fire(name) {
    const [start, end] = [-1000, 1000].map((ms) => new Date(due.getTime() + ms));
    await temporal.schedule.getHandle(`acme/${name}`).backfill({ start, end, overlap: 'ALLOW_ALL' });
    await eventually(() => runOf(firingOf(name)));
  }

  function work(id, facts = {}, tool = 'pay_none') {
    invoices[id] ??= bank.invoice({ id, ...facts });
    return { id, agent: 'payer', goal: 'Pay it.', input: { tool, invoice: id }, token };
  }
  const handleOf = (id) => temporal.workflow.getHandle(`acme/${id}`);
  // Raw, because this client has no payload key.
  async function runOf(id) {
    const { workflowExecutionInfo } = await temporal.workflowService.describeWorkflowExecution({
      namespace: env.TEMPORAL_NAMESPACE,
      execution: { workflowId: `acme/${id}` },
    });
    return { runId: workflowExecutionInfo.execution.runId, open: !workflowExecutionInfo.closeTime };
  }
  const signalsTo = async (workflowId) =>
    (await temporal.workflow.getHandle(workflowId).fetchHistory()).events.filter(
      ({ workflowExecutionSignaledEventAttributes: signal }) => /^(decision|cancel)$/.test(signal?.signalName),
    ).length;
  const oldRequest = async (id, number = 1) => {
    requests[id] = await eventually(() => oldClient.call('show', `acme/${id}#${number}`));
  };
  /** With no worker, the older client waits for an answer long after Temporal has its signal. */
  async function unanswered(workflowId, method, argument) {
    const before = await signalsTo(workflowId);
    oldClient.call(method, argument).catch(() => {});
    await eventually(async () => (await signalsTo(workflowId)) > before);
  }
  const decide = (id, verdict, { key } = first, workflowId = `acme/${id}`) =>
    unanswered(workflowId, 'decide', { request: requests[id], verdict, key });
  const cancel = (id) => unanswered(`acme/${id}`, 'cancel', `acme/${id}`);
  async function queue(submission) {
    oldClient.call('start', submission).catch(() => {});
    await eventually(() => runOf(submission.id));
  }
  const migrate = (changes = {}) => cli(['migrate', '--json'], { env: { ...env, ...changes } });
  const startWorker = () => stack.startWorker(configure(options), { env });
  const result = (id) => client.result(`acme/${id}`);
  const sends = (...ids) => ids.map((id) => invoices[id].requests.pay.length);
  async function expectPaidOnce(id, invoice = id) {
    expect(await result(id)).toMatchObject({ status: 'completed', effects: [{ status: 'applied' }] });
    expect([sends(invoice), invoices[invoice].payments.length]).toEqual([[1], 1]);
  }

  afterAll(async () => {
    oldClient?.stop();
    await Promise.all([oldWorker?.kill(), client.close(), bank.stop()]);
  });

  beforeAll(async () => {
    release = await buildRelease(commit);
    await rows('drop schema public cascade; create schema public');
    await release.cli(['migrate'], env);
    [oldWorker, oldClient] = await Promise.all([
      startWorkerProcess(stack, { ...release.worker, options, env }),
      release.client(env),
      freezes && release.cli(['freeze', '--tool', 'pay_frozen', '--reason', 'An audit.'], env),
    ]);

    const start = (...what: Parameters<typeof work>) => oldClient.call('start', work(...what));
    const ask = (id, quorum = 1) => start(id, { quorum }).then(() => oldRequest(id));
    const cron = `0 ${due.getUTCHours()} * * *`;
    invoices.doubted = bank.invoice({ id: 'doubted' }).on('pay', lostAnswer);
    invoices.unconfirmed = bank.invoice({ id: 'unconfirmed' }).on('pay', lostAnswer).on('lookup', answers(503));
    await Promise.all([
      ask('half', 2),
      ...['approved', 'rejected', 'regretted', 'cancelled', 'terminated', 'dropped'].map((id) => ask(id)),
      start('doubted').then(() => oldRequest('doubted')),
      start('unconfirmed', {}, 'pay_lookup').then(() => eventually(() => invoices.unconfirmed.payments.length)),
      start('returned').then(() => oldClient.call('result', 'acme/returned')),
      freezes &&
        start('held', {}, 'pay_frozen').then(() =>
          eventually(async () => (await rows('select from calls where line is not null')).length),
        ),
      ...['fired', 'unwanted', 'later', 'strayed'].map((name) =>
        oldClient.call('schedule', { ...work(name), name, cron, timeZone: 'UTC' }),
      ),
    ]);
    await rows("update schedules set active_at = active_at - interval '1 day'");
    const [{ key }] = await rows("select key from effects where task_id = 'acme/returned'");
    releaseWorkflow = `settle:acme/returned:${key.slice(0, 16)}`;
    await Promise.all([
      oldClient.call('decide', { request: requests.half, verdict: 'approve', key: first.key }),
      oldClient.call('start', { ...work('doubted'), id: 'blocked' }),
      release.cli(['effects', 'release', key, '--reason', 'It came back.'], env).then(() => oldRequest('returned')),
    ]);
  });

  step('`migrate` refuses while an older worker polls, in the wrong namespace, or without the key', async () => {
    const state = () => Promise.all([rows('select name from countersign_migrations'), runOf('half')]);
    const before = await state();
    const [polled, misplaced, keyless] = await Promise.all([
      migrate(),
      migrate({ TEMPORAL_NAMESPACE: 'default' }),
      keyed && migrate({ COUNTERSIGN_PAYLOAD_KEYS: '' }),
    ]);
    expect(polled.stdout).toContain('A worker of an older release still polls');
    expect(misplaced.stdout).toContain('Check TEMPORAL_NAMESPACE');
    if (keyed) expect(keyless.stdout).toContain('COUNTERSIGN_PAYLOAD_KEYS does not hold');
    expect(await state()).toEqual(before);
  });

  step(
    'with the worker paused before a claim, only Temporal hears of new tasks, decisions and cancellations',
    async () => {
      invoices.paused = bank.invoice({ id: 'paused' }).on('read', previewing, works);
      await oldClient.call('start', work('paused'));
      await previewing.reached;
      oldWorker.pause();

      const shortLived = (ms) => mintToken(stack.identity, { tenant: 'acme', subject: 'test-user', scopes: [] }, ms);
      const expiring = await shortLived(4000);
      // A verifier allows five seconds more.
      expiredAt = Date.now() + 10_000;
      await queue({ ...work('queued'), token: expiring });
      await Promise.all([
        queue({ ...work('expired'), token: await shortLived(-DAY_MS) }),
        queue(work('withdrawn')).then(() => cancel('withdrawn')),
        fire('fired'),
        fire('unwanted').then(() => cancel(firingOf('unwanted'))),
        decide('approved', 'approve'),
        decide('rejected', 'reject'),
        decide('regretted', 'approve').then(() => decide('regretted', 'reject', second)),
        decide('returned', 'approve', first, releaseWorkflow),
        decide('cancelled', 'approve').then(() => cancel('cancelled')),
        decide('terminated', 'approve').then(() => handleOf('terminated').terminate()),
        cancel('dropped'),
        temporal.workflow.start('agentTask', { workflowId: 'acme/foreign', taskQueue: 'another-deployment' }),
      ]);
      await handleOf('half').signal('decision', { no: 'decision' });
      oldClient.stop();
      expect(await rows('select id from tasks where stop is not null')).toEqual([]);
    },
  );

  step('`migrate` can be killed halfway and run again, and replaces only open runs of its own ledger', async () => {
    const spared = () => Promise.all(['terminated', 'foreign', 'dropped'].map(runOf));
    const [terminated, foreign, dropped] = await spared();
    const half = await runOf('half');

    // The copying of a cancellation waits for this lock.
    const blocker = new pg.Client(stack.databaseUrl);
    await blocker.connect();
    await blocker.query(`select pg_advisory_lock(1);
      create function wait() returns trigger language plpgsql as 'begin perform pg_advisory_xact_lock(1); return new; end';
      create trigger wait before update of stop on tasks for each row execute function wait()`);
    // Temporal keeps a paused worker's polls open, and each of those that are left makes one run refuse.
    let killed;
    do {
      killed = startCli(['migrate'], { env });
      await eventually(async () => killed.stderr || (await runOf('half')).runId !== half.runId);
    } while (killed.stderr.includes('still polls'));
    killed.child.kill('SIGKILL');
    const { code, stderr } = await killed.ended;
    expect(code, stderr).toBeNull();
    await blocker.end();
    await rows('drop function wait cascade');
    await expect(startWorker()).rejects.toThrow('Run `countersign migrate`');

    await handleOf('dropped').terminate();
    // A probe that nobody took does not show that the paused worker has no poll left.
    let finished;
    do finished = await migrate();
    while (finished.stdout.includes('still polls'));
    expect(finished).toMatchObject({ code: 0, json: { migrations: [] } });
    expect(await spared()).toEqual([terminated, foreign, { ...dropped, open: false }]);
    const replaced = await runOf('half');
    expect(await migrate()).toMatchObject({ code: 0, json: { migrations: [], restarted: 0 } });
    expect(await runOf('half')).toEqual(replaced);
  });

  step('an older worker does not start, and the one that wakes cannot claim', async () => {
    const starting = startWorkerProcess(stack, { ...release.worker, options, env });
    await expect(starting).rejects.toThrow('A newer release has migrated the database');
    previewing.open();
    oldWorker.resume();
    // Format 2's claim meets a function that is gone before it comes to the constraint.
    await eventually(() => /claimed_by_the_gate|function folded\S+ does not exist/.test(oldWorker.log()));
    await fire('strayed');
    strayedAt = await eventually(async () => {
      const { events } = await handleOf(firingOf('strayed')).fetchHistory();
      return events.find((event) => event.workflowTaskCompletedEventAttributes)?.eventId;
    });
    await oldWorker.kill();
    expect(sends('paused', 'queued', 'fired', 'approved', 'strayed')).toEqual([0, 0, 0, 0, 0]);
  });

  // Nothing in the input of a firing or of an effect's workflow keeps an older worker from beginning it.
  step('an operator resets or terminates the workflows that the woken worker began', async () => {
    await temporal.workflowService.resetWorkflowExecution({
      namespace: env.TEMPORAL_NAMESPACE,
      workflowExecution: { workflowId: `acme/${firingOf('strayed')}` },
      workflowTaskFinishEventId: strayedAt,
      requestId: randomUUID(),
    });
    await temporal.workflow.getHandle(releaseWorkflow).terminate().catch(unlessGone);
  });

  step('what was signed, queued or fired is paid once', async () => {
    invoices.unconfirmed.on('lookup', works);
    // The queued task's token has run out by now, and is checked as of its submission.
    await eventually(() => Date.now() > expiredAt);
    await startWorker();
    await fire('later');
    const request = await client.show('acme/half#1');
    expect(request.signatures).toMatchObject([{ subject: 'first' }]);
    expect(sends('half')).toEqual([0]);
    await client.decide({ request, verdict: 'approve', key: second.key });
    for (const id of ['half', 'approved', 'queued', 'paused']) await expectPaidOnce(id);
    for (const name of ['fired', 'later', 'strayed']) {
      await eventually(() => client.status(`acme/${firingOf(name)}`));
      await expectPaidOnce(firingOf(name), name);
    }
  });

  step('what was in doubt is resolved and not sent again, and a signed release is counted', async () => {
    await client.decide({ request: requests.doubted, verdict: 'applied', key: first.key });
    for (const id of ['doubted', 'unconfirmed']) await expectPaidOnce(id);
    expect([(await result('blocked')).effects, sends('doubted')]).toMatchObject([[{ status: 'replayed' }], [1]]);
    await eventually(async () => (await client.status('acme/returned')).effects[0].status === 'released');
  });

  if (freezes) {
    step('what was held stays so, and is paid once when the freeze is lifted', async () => {
      expect([(await client.status('acme/held')).waitingFor, sends('held')]).toMatchObject([[{ what: 'held' }], [0]]);
      const [{ id }] = await rows('select id from freezes');
      const cwd = folderWith({ 'key.pem': first.key });
      expect(await cli(['unfreeze', id, '--key', 'key.pem', '--yes'], { cwd, env })).toMatchObject({ code: 0 });
      await expectPaidOnce('held');
    });
  }

  step('what was rejected, cancelled, terminated or badly authorised is never sent', async () => {
    for (const id of ['rejected', 'regretted'])
      expect((await result(id)).effects).toMatchObject([{ status: 'rejected' }]);
    await eventually(async () => !(await runOf(firingOf('unwanted'))).open);
    for (const id of ['cancelled', 'withdrawn', 'dropped', firingOf('unwanted')])
      expect([id, (await result(id)).status]).toEqual([id, 'cancelled']);
    expect((await result('terminated')).error).toMatchObject({ code: 'terminated' });
    expect((await result('expired')).error).toMatchObject({ code: 'refused' });
    const unpaid = ['rejected', 'regretted', 'cancelled', 'withdrawn', 'dropped', 'unwanted', 'terminated', 'expired'];
    expect(unpaid.filter((id) => sends(id)[0] > 0)).toEqual([]);
    expect(await rows("select jws from decisions where not counted and task_id = 'acme/half'")).toEqual([]);
  });
}

for (const release of RELEASES) {
  describe(`the running workflows of ${release.name}`, { concurrent: true }, () => {
    if (hasCommit(release.commit)) return drill(release);
    const why = `NOT RUN: this checkout lacks the commit ${release.commit}. Run \`git fetch --unshallow\`.`;
    console.warn(why);
    test.skip(why, () => {});
  });
}
