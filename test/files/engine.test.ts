// Files on PostgreSQL alone: what the model is sent, who may read them, and what `prune` keeps.
import { randomUUID } from 'node:crypto';
import { defineAgent, defineTool, outcome, z } from 'countersign';
import { scriptedModel } from 'countersign/testing';
import { expect, test } from 'vitest';
import { problemsIn } from '../../audit/checks.js';
import { callModel } from '../../engine/turns/step.js';
import { checkFile, checkFiles, refOf } from '../../protocol/files.js';
import { readTaskRecord } from '../../store/audit.js';
import { attachFiles, loadFile } from '../../store/files.js';
import { prune } from '../../store/pruning.js';
import { addTask, withTask } from '../../store/tasks.js';
import { openWorkbench, payTool } from '../engine/workbench.js';
import { caller, serviceOn } from '../service/callers.js';
import { pdf, png } from './samples.js';

const { database, sql, deploy, told, pass } = await openWorkbench();
const call = serviceOn(database);
const mailbox = new Map();
const read = defineTool({
  name: 'read',
  description: 'Read a mail.',
  effect: 'read',
  input: z.object({ id: z.string() }),
  run: ({ id }) => outcome.ok({ id }, { files: mailbox.get(id) }),
});
const tools = [read, payTool([], { run: ({ id }) => outcome.ok({ id }, { files: mailbox.get(id) }) })];
const host = { observeModel: (_task, _agent, ask) => ask(), countCall() {} };
const workerWith = (model, more = {}) =>
  deploy({ tools, host, agents: [defineAgent({ name: 'puppet', instructions: '', model, ...more })] });
const worker = await workerWith(scriptedModel(['Done.']));

function mail(...files) {
  const id = randomUUID();
  mailbox.set(id, files);
  return { id };
}

async function taskWith(...files) {
  const [taskId, checked] = [`acme/${randomUUID()}`, await checkFiles(files)];
  const work = { agent: 'puppet', goal: 'Pay.', input: null, fingerprint: '', batch: null, scheduledAt: null };
  await database.transaction((sql) =>
    addTask(sql, {
      ...work,
      id: taskId,
      tenant: 'acme',
      subject: 'clerk',
      scopes: [],
      grantedAt: new Date(),
    }),
  );
  await withTask(database, taskId, ({ sql, task }) => attachFiles(sql, task, checked));
  return { taskId, files: checked.map(refOf) };
}

/** Plays the workflow until the task ends or waits. */
async function drive({ services, run }, { taskId }, from = 1) {
  for (let step = from; ; step++) {
    const report = await callModel(services)({ taskId, step });
    if (report.status !== 'proposed') return report;
    for (const { key } of report.calls) await run({ taskId, key });
  }
}

const names = (files) => files.map(({ name }) => name);

test("a call's files are compacted with its turn and named, and the task's own stay", async () => {
  const mails = ['a', 'b', 'c'].map((name) => mail(pdf(`${name}.pdf`, { pages: 2 })));
  const seen = [];
  const model = scriptedModel((turn) =>
    mails[seen.push(turn) - 1] ? { tool: 'read', args: mails[seen.length - 1] } : 'Done.',
  );
  await drive(await workerWith(model, { contextTokens: 12_000 }), await taskWith(png()));
  expect(seen.map(({ files }) => names(files).join())).toEqual([
    'scan.png',
    'scan.png,a.pdf',
    'scan.png,a.pdf,b.pdf',
    'scan.png,c.pdf',
  ]);
  expect(seen[3].files[1].data).toEqual(mailbox.get(mails[2].id)[0].data);
  expect(seen[3].notes.join()).toContain('no longer shown: ["a.pdf","b.pdf"]');
});

const failing = (message, statusCode) => () => Promise.reject(Object.assign(new Error(message), { statusCode }));

test.for([
  ['its package throws', failing("'file part media type application/pdf' functionality not supported.")],
  ['its provider refuses in unknown words', failing('Bad request.', 400)],
  ['its server answers 500', failing('image input is not supported - hint: provide the mmproj', 500)],
  [
    'its package only warns',
    async (answer) => ({ ...answer, warnings: [{ type: 'unsupported', feature: 'file part' }] }),
  ],
  ['the agent says so', (answer) => answer, { fileTypes: ['image/png'] }],
])('a model that cannot take a file is not asked without it when %s', async ([, react, more]) => {
  const steps = [{ tool: 'read', args: mail(pdf()) }, { tool: 'read', args: mail() }, 'Done.'];
  const able = scriptedModel(steps);
  const asked = [];
  const doGenerate = async (options) => {
    const hasFile = JSON.stringify(options.prompt).includes('"mediaType"');
    asked.push(hasFile);
    return hasFile ? react(await able.doGenerate(options)) : able.doGenerate(options);
  };
  // The file is in an older turn, which a shorter prompt would drop.
  const task = await taskWith();
  const before = await workerWith(able);
  for (const step of [1, 2]) {
    const { calls } = await callModel(before.services)({ ...task, step });
    await worker.run({ ...task, key: calls[0].key });
  }

  const { request } = await drive(await workerWith({ ...able, doGenerate }, more), task, 3);
  expect(request).toMatchObject({
    kind: 'auth_error',
    detail: expect.stringContaining('"invoice.pdf" (application/pdf)'),
  });
  expect(asked).not.toContain(false);
  await worker.sign(request, 'retry');
  expect(await drive(before, task, 3)).toMatchObject({ result: { output: 'Done.' } });
});

test('a read fails on a file that cannot be kept, and a payment does not', async () => {
  const bad = { ...pdf('fake.pdf'), data: 'Hello' };
  const reading = await worker.start(mail(png(), bad), { tool: 'read' });
  expect(await told(reading)).toEqual({ status: 'failed', message: expect.stringContaining('"fake.pdf"') });
  const payments = [await worker.startApproved(mail(bad)), await worker.startApproved(mail(pdf('receipt.pdf')))];
  expect(payments.map(({ status }) => status)).toEqual(['ok', 'ok']);
  const records = await Promise.all([reading, ...payments].map(({ taskId }) => readTaskRecord(database, taskId)));
  expect(records.map(({ files }) => names(files))).toEqual([[], [], ['receipt.pdf']]);
});

test('a task gathers no more than its limit', async () => {
  const task = await taskWith(png());
  const statuses = [];
  for (let turn = 0; turn < 10; turn++) {
    const files = Array.from({ length: 10 }, () => png());
    statuses.push((await worker.run(await worker.proposeIn(task, mail(...files), 'read'))).status);
  }
  expect(statuses).toEqual([...Array(9).fill('ok'), 'failed']);
});

const starting = (who, files, id = randomUUID()) =>
  call(who, 'startTask', { agent: 'puppet', goal: 'Pay.', id, files });
const works = (promise) =>
  promise.then(
    () => true,
    ({ message }) => expect(message).toMatch(/read/) && false,
  );
const mayUse = async (who, file) => [
  await works(call(who, 'getFile', { sha256: file.sha256 })),
  await works(starting(who, [file])),
];

test('a hash alone neither fetches nor attaches a file, and an approver has it only with its request', async () => {
  const invoice = pdf();
  const task = await taskWith(invoice);
  const [[file], approver] = [task.files, caller('first', { approves: true })];
  for (const who of [caller('stranger'), approver, caller('clerk', { tenant: 'globex', reads: true })])
    expect(await mayUse(who, file)).toEqual([false, false]);
  expect(await mayUse(caller('clerk'), file)).toEqual([true, true]);

  const { request } = await worker.run(await worker.proposeIn(task, mail()));
  expect(request.files).toEqual([file]);
  expect(await mayUse(approver, file)).toEqual([true, true]);
  expect((await worker.sign({ ...request, files: [] })).counted).toBe(false);
  await worker.sign(request, 'reject');
  expect(await mayUse(approver, file)).toEqual([false, false]);

  await call(caller('stranger'), 'addFile', invoice);
  expect(await mayUse(caller('stranger'), file)).toEqual([true, true]);
  expect(await sql`select from files where sha256 = ${file.sha256}`).toHaveLength(1);
});

test("a stored file cannot be given another type, and an ID's files cannot be changed", async () => {
  const clerk = caller('clerk');
  const [one, other] = [await call(clerk, 'addFile', pdf()), await call(clerk, 'addFile', pdf())];
  await expect(starting(clerk, [{ ...one, type: 'text/plain' }])).rejects.toThrow('its bytes are application/pdf');
  await starting(clerk, [one], 'once');
  await starting(clerk, [one], 'once');
  await expect(starting(clerk, [other], 'once')).rejects.toMatchObject({ code: 'conflict' });
});

test('prune keeps what a signature covers and what a task still needs', async () => {
  const clerk = caller('clerk');
  const shared = pdf('shared.pdf');
  const [paid, unsigned, running] = [
    await taskWith(pdf('signed.pdf')),
    await taskWith(pdf('unsigned.pdf'), shared),
    await taskWith(shared),
  ];
  const payment = await worker.proposeIn(paid, mail());
  await worker.sign((await worker.run(payment)).request);
  await worker.run(payment);
  const later = pdf('later.pdf');
  await worker.run(await worker.proposeIn(paid, mail(later), 'read'));
  for (const task of [paid, unsigned]) await worker.complete(task);
  const [queued, idle] = [
    await call(clerk, 'addFile', pdf('queued.pdf')),
    await call(clerk, 'addFile', pdf('idle.pdf')),
  ];
  await starting(clerk, [queued]);
  await pass('2 days');
  const fresh = await call(clerk, 'addFile', pdf('fresh.pdf'));

  await prune(sql, 3_600_000);
  const kept = [];
  for (const file of [...paid.files, unsigned.files[0], ...running.files, await checkFile(later), queued, idle, fresh])
    if (await loadFile(sql, 'acme', file.sha256)) kept.push(file);
  expect(names(kept)).toEqual(['signed.pdf', 'shared.pdf', 'queued.pdf', 'fresh.pdf']);

  const record = JSON.parse(JSON.stringify(await readTaskRecord(database, paid.taskId)));
  expect([record.files, await problemsIn(record)]).toEqual([paid.files, []]);
  expect(await problemsIn({ ...record, files: [] })).toEqual([expect.stringContaining('"signed.pdf"')]);
});
