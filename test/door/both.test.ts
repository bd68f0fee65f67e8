// One suite, with the database and through HTTP.
import { randomUUID } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { outcome } from 'countersign';
import { describe, expect, test } from 'vitest';
import { fingerprintOf } from '../../protocol/work.js';
import { cliHere, folderWith } from '../support/cli.js';
import { eventually } from '../support/stack.js';
import { ann, ben, openOffice } from './office.js';

const {
  stack,
  url,
  desk,
  rows,
  payment,
  requestOf,
  client: direct,
} = await openOffice((desk) => ({
  limits: [{ currency: 'EUR', max: '1000000.00', per: '24h' }],
  tools: [
    desk.tool({ direct: true, notBefore: (_, { preview }) => preview.due && new Date(preview.due) }),
    desk.tool({
      name: 'wire',
      effect: 'write',
      approval: 'none',
      direct: true,
      run: () => outcome.accepted({}),
      settlement: { check: () => outcome.pending(), expectWithin: '3d', wait: true },
    }),
  ],
}));
const token = await stack.token();
const annToken = await stack.token({ subject: 'ann' });
const throughHttp = stack.client({ url, token: annToken });

const DOORS = [
  { name: 'the database', client: direct, env: stack.env },
  { name: 'HTTP', client: throughHttp, env: { COUNTERSIGN_URL: url } },
];
const codeOf = (promise) =>
  promise.then(
    () => 'no error',
    ({ code }) => code,
  );

describe.concurrent.each(DOORS)('through $name', ({ client, env }) => {
  test('a payment takes two signatures, each used once, and is made once', async () => {
    const { work, paid } = payment({ policy: { role: 'approver', quorum: 2 } }, `a/b %2F#?é ${randomUUID()}`);
    const batch = randomUUID();
    const task = await client.start({ ...work, batch, token });
    const request = await eventually(async () => (await client.pending({ batch, role: 'approver' }))[0]);
    expect(await client.pending({ batch, role: 'cfo' })).toEqual([]);
    expect(await client.decide({ request, verdict: 'approve', key: ann.key })).toMatchObject({
      counted: true,
      closed: false,
    });
    expect(await client.decide({ request, verdict: 'approve', key: ann.key })).toMatchObject({
      counted: false,
      closed: false,
    });
    expect((await client.show(request.id)).signatures).toMatchObject([{ subject: 'ann' }]);
    const altered = { ...request, preview: { ...request.preview, total: '1.00' } };
    expect((await client.decide({ request: altered, verdict: 'approve', key: ben.key })).counted).toBe(false);

    const ending = client.result(task);
    expect(await client.decide({ request, verdict: 'approve', key: ben.key })).toMatchObject({
      counted: true,
      closed: true,
    });
    expect(await ending).toMatchObject({
      taskId: `acme/${work.id}`,
      status: 'completed',
      effects: [{ status: 'applied' }],
    });
    expect(await client.start({ ...work, token })).toEqual(await ending);
    expect(await codeOf(client.start({ ...work, goal: 'Another.', token }))).toBe('conflict');
    expect(await codeOf(client.show(request.id))).toBe('not_found');
    expect(paid()).toHaveLength(1);
  });

  test('a direct call is a task of one call, which ends as its result does', async () => {
    const [good, bad] = [desk.invoice(), desk.invoice()];
    const tasks = await Promise.all([good, bad].map(({ id, pay }) => client.call({ ...pay, id, token })));
    await client.decide({ request: await requestOf(tasks[0]), verdict: 'approve', key: ann.key });
    await client.decide({ request: await requestOf(tasks[1]), verdict: 'reject', key: ann.key });
    expect(await Promise.all(tasks.map(client.result))).toMatchObject([
      { status: 'completed', output: { receipt: good.id }, usage: { tokens: 0 } },
      { status: 'failed', error: { code: 'rejected' } },
    ]);
    expect(await codeOf(client.call({ ...bad.pay, id: good.id, token }))).toBe('conflict');
    expect(await codeOf(client.call({ ...good.pay, token }))).toBe('invalid_input');
    expect(await codeOf(client.call({ tool: 'pay', args: { invoice: 7 }, id: randomUUID(), token }))).toBe('refused');
    // This call's business key is taken, which is a result and no refusal, also when it is asked for again.
    const late = { ...good.pay, tool: 'wire', id: randomUUID(), token };
    const ended = await client.result(await client.call(late));
    expect([ended, await client.call(late)]).toMatchObject(Array(2).fill({ error: { code: 'conflict' } }));
    expect([desk.paid(good.id).length, desk.paid(bad.id).length]).toEqual([1, 0]);
  });

  test('an approval that waits for its date can be shown and rejected', async () => {
    const { work, paid } = payment({ due: '2999-01-01T00:00:00.000Z' });
    const task = await client.start({ ...work, token });
    const request = await requestOf(task);
    await client.decide({ request, verdict: 'approve', key: ann.key });
    const held = await eventually(async () => (await client.status(task)).waitingFor?.find(({ hold }) => hold));
    expect(held).toMatchObject({
      what: 'held',
      hold: 'not_before',
      until: '2999-01-01T00:00:00.000Z',
      approvedAs: request.id,
    });
    await client.decide({ request: await client.show(request.id), verdict: 'reject', key: ben.key });
    expect([(await client.result(task)).effects[0].status, paid()]).toEqual(['rejected', []]);
  });

  test('a waiting task is cancelled, and not by the ID of another tenant', async () => {
    const { work, id } = payment();
    const task = await client.start({ ...work, token });
    await requestOf(task);
    for (const other of [`globex/${id}`, id]) expect(await codeOf(client.cancel(other))).toBe('not_found');
    expect((await client.status(task)).status).toBe('waiting');
    await client.cancel(task);
    expect(await client.result(task)).toMatchObject({ status: 'cancelled', effects: [{ status: 'cancelled' }] });
  });

  test('a refusal has its code, and leaves the ID free', async () => {
    const { work } = payment();
    expect(await codeOf(client.start({ ...work, agent: 'nobody', token }))).toBe('refused');
    expect(await codeOf(client.start({ ...work, token: `${token}x` }))).toBe('refused');
    expect(await codeOf(client.start({ ...work, goal: ' ', token }))).toBe('invalid_input');
    expect((await client.start({ ...work, token })).taskId).toBe(`acme/${work.id}`);
  });

  test('the CLI runs a file, signs its batch, and counts what paid nothing when it is run again', async () => {
    const [invoice, bad] = [desk.invoice(), payment()];
    const good = { id: invoice.id, work: { ...invoice.pay, id: invoice.id } };
    const batch = randomUUID();
    const cwd = folderWith({
      'key.pem': ann.key,
      'run.jsonl': [good, bad].map(({ work }) => JSON.stringify(work)).join('\n'),
    });
    const as = (COUNTERSIGN_TOKEN, ...args) =>
      cliHere([...args, '--json'], { cwd, env: { ...env, COUNTERSIGN_TOKEN } });
    expect((await as(token, 'run', '--file', 'run.jsonl', '--batch', batch)).json.unpaid).toEqual([]);
    await direct.decide({ request: await requestOf(`acme/${bad.id}`), verdict: 'reject', key: ben.key });
    await direct.result(`acme/${bad.id}`);
    await eventually(
      async () => (await client.pending({ batch })).map(({ taskId }) => taskId).join() === `acme/${good.id}`,
    );

    const reviewed = await as(annToken, 'review', '--batch', batch, '--key', 'key.pem', '--yes');
    expect(reviewed.json, reviewed.stderr).toMatchObject({ decisions: [{ counted: true }] });
    await direct.result(`acme/${good.id}`);
    const [again, called, listed, effects] = await Promise.all([
      as(token, 'run', '--file', 'run.jsonl', '--batch', batch),
      as(token, 'call', 'pay', '--args', JSON.stringify(invoice.pay.args), '--id', good.id, '--wait'),
      as(token, 'list', '--batch', batch),
      as(token, 'effects', '--task', `acme/${good.id}`),
    ]);
    expect(again.json).toMatchObject({ unpaid: [`acme/${bad.id}`], lost: [] });
    expect(called).toMatchObject({ code: 0, json: { output: { receipt: good.id } } });
    expect(listed.json.map(({ status }) => status)).toEqual(['completed', 'completed']);
    expect(effects.json).toMatchObject([
      { status: 'applied', amount: { value: '1250.00' }, sentAt: expect.stringMatching(/Z$/) },
    ]);
  });
});

test('both ways in show the same request and status, and give a signer the same batch', async () => {
  const policy = { role: 'approver', quorum: 2 };
  const facts = [{ note: 'a\0b', policy }, { total: '900000.00' }, { total: '900000.00' }];
  const tasks = await Promise.all(facts.map((each) => direct.start({ ...payment(each).work, batch: 'same', token })));
  const [request] = await Promise.all(tasks.map(requestOf));
  expect(await throughHttp.show(request.id)).toEqual(request);
  expect(await throughHttp.pending({ batch: 'same' })).toEqual(await direct.pending({ batch: 'same' }));
  expect(await stack.client({ url, token }).status(tasks[0])).toEqual(await direct.status(tasks[0]));

  await direct.decide({ request, verdict: 'approve', key: ann.key });
  const cwd = folderWith({ 'key.pem': ann.key });
  const COUNTERSIGN_TOKEN = await stack.token({ subject: 'ann', scopes: ['countersign:read'] });
  const review = (env) => cliHere(['review', '--batch', 'same', '--key', 'key.pem'], { cwd, env });
  const [local, remote, unscoped] = await Promise.all(
    [stack.env, { COUNTERSIGN_URL: url, COUNTERSIGN_TOKEN }, { COUNTERSIGN_URL: url, COUNTERSIGN_TOKEN: annToken }].map(
      review,
    ),
  );
  expect(remote).toEqual(local);
  for (const { stdout } of [local, unscoped]) expect(stdout).toMatch(/already signed.*2 to approve.*Over a limit/s);
});

test('a file counts a task that Temporal had lost, and starts it again', async () => {
  const { work } = payment({}, 'lost');
  await rows(
    `insert into tasks (id, tenant, subject, scopes, granted_at, agent, goal, input, fingerprint, batch, lost_at)
    values ('acme/lost', 'acme', 'test-user', '[]', now(), 'puppet', $1, $2, $3, 'lost', now())`,
    JSON.stringify(work.goal),
    JSON.stringify(work.input),
    fingerprintOf(work),
  );
  const { stdout } = await cliHere(['run', '--file', 'run.jsonl', '--batch', 'lost', '--token', token], {
    cwd: folderWith({ 'run.jsonl': JSON.stringify(work) }),
    env: { COUNTERSIGN_URL: url },
  });
  expect(stdout).toMatch(/^1 had been lost by Temporal, .*: acme\/lost$/m);
  expect((await requestOf('acme/lost')).kind).toBe('approval');
});

test('a command with no route says so, and never falls back on the servers of dev', async () => {
  const cwd = folderWith();
  mkdirSync(join(cwd, '.countersign'));
  writeFileSync(join(cwd, '.countersign', 'settings.env'), `DATABASE_URL=${stack.databaseUrl}`);
  const { code, json } = await cliHere(['prune', '--older-than', '30d', '--json'], {
    cwd,
    env: { COUNTERSIGN_URL: url },
  });
  expect([code, json.error.message]).toEqual([1, expect.stringContaining('no route')]);
});
