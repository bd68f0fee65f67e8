// Edits, answers, late rejections and freezes in an audit file, on PostgreSQL alone.
import { defineTool, outcome, z } from 'countersign';
import { expect, test } from 'vitest';
import { problemsIn } from '../../audit/checks.js';
import { openAudit, signAudit } from '../../audit/file.js';
import { readPrivateKey } from '../../auth/approver-keys.js';
import { signDecision } from '../../auth/decision.js';
import { newDeploymentSecret, parseDeploymentKeys } from '../../auth/deployment-keys.js';
import { parseApproverList } from '../../cli/audit/approver-list.js';
import { liftFreeze, unfreezingOf } from '../../engine/holds/freezes.js';
import { readTaskRecord } from '../../store/audit.js';
import { revoke } from '../../store/ending.js';
import { prune } from '../../store/pruning.js';
import { first, openWorkbench, payTool, second, third } from '../engine/workbench.js';

const { database, sql, deploy, freeze, now, pass } = await openWorkbench();
const [key] = parseDeploymentKeys(newDeploymentSecret());
const due = new Date((await now()).getTime() + 3_600_000);
const question = () => outcome.ask({ question: 'Why?', answer: z.string() });
const worker = await deploy({
  tools: [
    payTool([], { editable: ['eur'], warnings: () => ['New account.'], notBefore: () => due }),
    defineTool({ name: 'ask', description: 'Ask.', effect: 'read', input: z.object({}), run: question }),
  ],
});

const late = await worker.startApproved({ id: 'B' }, { subject: 'leaver' });
await worker.sign(late.approved, 'reject', { by: second });
await revoke(database, 'acme', 'leaver', 'dana');

const asked = await worker.start({}, { tool: 'ask', input: { iban: 'DE-PRIVATE' } });
await worker.sign(asked, 'answer', { result: 'x'.repeat(9000) });

let edited = await worker.start({ id: 'A', eur: '900' });
for (const [by, eur] of [
  [first, '90'],
  [second, '95'],
]) {
  await worker.sign({ key: edited.key }, 'edit', { by, set: { eur } });
  edited = { taskId: edited.taskId, key: (await worker.run(edited)).next.key };
}
await worker.sign(edited, 'approve', { by: third });
const { id } = await freeze();
const lifting = await signDecision(await unfreezingOf(sql, id), { verdict: 'approve' }, readPrivateKey(first.key));
await liftFreeze(database, 'engine', id, lifting);
await pass('2 h');
await worker.run(edited);

const tasks = { late, asked, edited };
const recordOf = async (name) => JSON.parse(JSON.stringify(await readTaskRecord(database, tasks[name].taskId)));
const problemsOf = (record, pinned) => problemsIn(openAudit(signAudit(record, key).bytes, [key.publicKey]), pinned);
const listOf = (...entries) => parseApproverList(JSON.stringify(entries));

test.each([
  ['late', { task: { stop: { by: 'dana' }, revocation: { revokedBy: 'dana' } }, requests: [{ outcome: 'reject' }] }],
  ['asked', { requests: [{ outcome: 'answer', result: { status: 'ok' } }], freezes: [] }],
  ['edited', { effects: [{ state: 'applied' }], edits: { length: 2 }, freezes: [{ lifting: { subject: 'first' } }] }],
])('the record "%s" is whole, and holds', async (name, holds) => {
  const record = await recordOf(name);
  expect(record).toMatchObject(holds);
  expect(await problemsOf(record, listOf(first.entry, second.entry, third.entry))).toEqual([]);
});

test.each([
  ['late', 'second signed reject', ({ requests }) => Object.assign(requests[0], { outcome: 'approve' })],
  ['late', 'not what the request holds', ({ requests }) => requests[0].body.warnings.pop()],
  ['asked', 'not the answer', ({ requests }) => Object.assign(requests[0].result, { data: 'y' })],
  ['asked', 'not the answer', ({ requests }) => Object.assign(requests[0], { result: undefined })],
  ['edited', 'not what its editor signed', ({ edits }) => Object.assign(edits[1].proposed, { eur: '950' })],
  ['edited', 'not for the edited call', ({ requests }) => Object.assign(requests[2].body.args, { eur: '950' })],
  ['edited', 'all of its editors', ({ requests }) => requests[2].body.editors.shift()],
  ['edited', 'fewer signers', ({ requests }) => requests[2].body.policy.approve.pop()],
  ['edited', 'another business key', ({ requests }) => Object.assign(requests[2].body, { businessKey: 'pay:Z' })],
  ['edited', 'edited this call', ({ requests }) => Object.assign(requests[2].decisions[0], { subject: 'first' })],
  ['edited', 'no request took its place', ({ edits }) => edits.shift()],
  ['edited', 'idempotency key', ({ requests }) => requests.splice(1, 1)],
  ['edited', 'sent before', ({ effects }) => Object.assign(effects[0], { sentAt: '2020-01-01' })],
  ['edited', 'Nobody signed', ({ freezes }) => Object.assign(freezes[0], { lifting: null })],
  ['edited', 'lifting does not hold', ({ freezes }) => Object.assign(freezes[0], { reason: 'A drill.' })],
])('in "%s", verify finds: %s', async (name, problem, change) => {
  const record = await recordOf(name);
  change(record);
  expect((await problemsOf(record)).join('\n')).toContain(problem);
});

test('a freeze that no operator lifted is found by pinning', async () => {
  const pinned = listOf({ ...first.entry, roles: ['approver'] }, second.entry, third.entry);
  expect(await problemsOf(await recordOf('edited'), pinned)).toEqual([expect.stringContaining('no operator')]);
});

test("prune takes the task's input out of its requests, and the answer still verifies", async () => {
  const trails = async () => JSON.stringify(await sql`select trail from requests where task_id = ${asked.taskId}`);
  expect(await trails()).toContain('DE-PRIVATE');
  await sql`update tasks set state = 'completed', ended_at = now() - interval '1 s' where id = ${asked.taskId}`;
  await prune(sql, 0);
  expect(await trails()).not.toContain('DE-PRIVATE');
  expect(await problemsOf(await recordOf('asked'))).toEqual([]);
});
