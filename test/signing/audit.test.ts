import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, describe, expect, test } from 'vitest';
import { problemsIn } from '../../audit/checks.js';
import { openAudit, signAudit } from '../../audit/file.js';
import { readPrivateKey } from '../../auth/approver-keys.js';
import { signDecision } from '../../auth/decision.js';
import { newDeploymentSecret, parseDeploymentKeys } from '../../auth/deployment-keys.js';
import { parseApproverList } from '../../cli/audit/approver-list.js';
import { readTaskRecord } from '../../store/audit.js';
import { openDatabase } from '../../store/database.js';
import { prune } from '../../store/pruning.js';
import { cliHere } from '../support/cli.js';
import { openDesk, people } from './desk.js';

const { ask, client, cwd, requestOf, run, sign, stack } = await openDesk();
const database = openDatabase(stack.databaseUrl);
afterAll(database.close);
const publicKey = stack.env.COUNTERSIGN_PUBLIC_KEY;
const [deploymentKey] = parseDeploymentKeys(stack.env.COUNTERSIGN_DEPLOYMENT_KEYS);
const open = (contents, keys = [publicKey]) => openAudit(Buffer.from(contents), keys);
const listOf = (...entries) => parseApproverList(JSON.stringify(entries));
const verify = (...args) => cliHere(['audit', 'verify', ...args], { cwd });

async function exported(out) {
  expect((await run(['audit', 'export', 'acme/big', '--out', out], stack.env)).code).toBe(0);
  return readFileSync(join(cwd, out), 'utf8');
}

// One task with all that a record can hold: a refused decision, two approvers, a lost send and a person's answer.
const approval = await ask({ id: 'big', large: true, bank: 'silent', tenant_id: 'globex', memo: 'Zoë \u202e\u0000' });
for (const who of ['stranger', 'treasury', 'cfo']) await sign(approval, who);
const answer = { verdict: 'applied', result: { ref: 'tr_9' }, reason: 'On the statement.' };
await sign(await requestOf('acme/big'), 'treasury', answer);
await client.result('acme/big');
const text = await exported('big.json');

test('the file says who asked, what was proposed, who signed and what the provider answered', () => {
  expect(JSON.parse(text)).toMatchObject({
    version: 3,
    task: { id: 'acme/big', requester: 'test-user', goal: 'Do the work.', state: 'completed', refusedDecisions: 1 },
    turns: [{ step: 1 }, { step: 2 }],
    calls: [{ proposed: { tenant_id: 'globex' }, droppedIdentity: ['tenant_id'], args: approval.args }],
    requests: [
      { outcome: 'approve', decisions: [{ subject: 'treasury' }, { subject: 'cfo' }] },
      { outcome: 'applied', reason: answer.reason, decisions: [{ subject: 'treasury' }] },
    ],
    refusedDecisions: [{ receipt: { message: 'The key belongs to no configured approver.' } }],
    effects: [
      {
        amount: { value: '1250.00', currency: 'EUR' },
        attempts: [
          { event: 'sent' },
          { event: 'unknown', detail: expect.stringContaining('socket hang up') },
          { event: 'applied', source: 'person', detail: { data: answer.result } },
        ],
      },
    ],
  });
  expect(text.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\p{Cf}]/u);
});

test('verify needs only a public key, and never takes it from the file', async () => {
  const [newer] = parseDeploymentKeys(newDeploymentSecret());
  writeFileSync(join(cwd, 'pinned.json'), `\ufeff${JSON.stringify([people.treasury.entry, people.cfo.entry])}`);
  writeFileSync(join(cwd, 'short.json'), JSON.stringify([people.treasury.entry]));
  const [rotated, noKey, otherKey, unlisted] = await Promise.all([
    verify('big.json', '--public-key', `${newer.publicKey},${publicKey}`, '--approvers', 'pinned.json', '--json'),
    verify('big.json'),
    verify('big.json', '--public-key', newer.publicKey),
    verify('big.json', '--public-key', publicKey, '--approvers', 'short.json'),
  ]);
  expect(rotated.json).toMatchObject({ valid: true, approversPinned: true, signatures: { length: 3 } });
  expect([noKey, otherKey, unlisted]).toMatchObject(
    ['--public-key', 'rotated', 'signature of cfo'].map((cause) => ({
      code: 1,
      stderr: expect.stringContaining(cause),
    })),
  );
  expect(() => open(text, [publicKey.slice(0, 60)])).toThrow('--public-key');
  const forged = signAudit(JSON.parse(text), newer).bytes;
  expect(() => open(forged)).toThrow('does not match');
});

test('any edit or cut fails', () => {
  const place = fc.noBias(fc.nat(text.length - 1));
  const typed = fc.oneof(fc.string({ maxLength: 2 }), fc.constantFrom('\n', 'é', '0'));
  const splices = fc
    .tuple(place, fc.nat(40), typed)
    .map(([at, cut, put]) => text.slice(0, at) + put + text.slice(at + cut));
  const lines = text.split('\n');
  const edits = [
    ...fc.sample(splices, { seed: 4, numRuns: 300 }),
    ...fc.sample(place, { seed: 4, numRuns: 50 }).map((at) => text.slice(0, at)),
    ...lines.map((_, index) => lines.toSpliced(index, 1).join('\n')),
    text.slice(0, -1),
    text.replace(/[0-9a-f]{128}/, (signature) => signature.toUpperCase()),
    // Parsing alone would miss this one, because the last of two equal keys wins.
    text.replace('"value": "1250.00"', '"value": "1.00", "value": "1250.00"'),
  ].filter((edited) => edited.trim() !== text);
  expect(edits.length).toBeGreaterThan(500);
  for (const edited of edits) expect(() => open(edited)).toThrow(/edited|not given/);
});

test('CRLF, a byte order mark and a last newline do no harm, and reformatting is named', () => {
  expect(open(`\ufeff${text}\n`.replaceAll('\n', '\r\n'))).toEqual({ ...JSON.parse(text), turns: [], calls: [] });
  expect(() => open(JSON.stringify(JSON.parse(text)))).toThrow('reformatted');
  expect(() => open(Buffer.from(text, 'utf16le').toString())).toThrow('UTF-8');
});

describe('rows that were changed before the export', () => {
  const changed = (change) => {
    const record = JSON.parse(text);
    change(record, record.requests[0], record.effects[0]);
    return open(signAudit(record, deploymentKey).bytes);
  };

  test.each([
    ['approved in: amount', (_, __, effect) => Object.assign(effect.amount, { value: '9250.00' })],
    ['approved in: preview', (_, __, effect) => Object.assign(effect.preview, { iban: 'XX' })],
    ['idempotency key', (_, __, effect) => Object.assign(effect.args, { id: 'other' })],
    ['without the approval', (_, __, effect) => Object.assign(effect, { approvalId: null })],
    ['without the approval', (_, request) => Object.assign(request, { outcome: 'expired' })],
    ['not what the request holds', (_, request) => request.body.policy.approve.pop()],
    ['without the signatures', (_, request) => request.decisions.pop()],
    ['without the signatures', (_, { decisions }) => decisions.splice(1, 1, { ...decisions[0], subject: 'twin' })],
    ['requester never signs', (_, { decisions }) => Object.assign(decisions[0], { subject: 'test-user' })],
    ['signed verdict is approve', (_, { decisions }) => Object.assign(decisions[0], { verdict: 'reject' })],
    ['another task', ({ task }) => Object.assign(task, { requester: 'somebody' })],
    ['reason is not the one', ({ requests }) => Object.assign(requests[1], { reason: 'Told to.' })],
    ['result is not the one', (_, __, { attempts }) => Object.assign(attempts[2].detail.data, { ref: 'tr_0' })],
    ['lead to the state not_applied', (_, __, effect) => Object.assign(effect, { state: 'not_applied' })],
    ['lead to the state released', (_, __, effect) => Object.assign(effect, { state: 'released' })],
    ['lead to the settlement settled', (_, __, effect) => Object.assign(effect, { settlement: 'settled' })],
    ['lead to the state applied', (_, __, { attempts }) => attempts.push({ source: 'lookup', event: 'returned' })],
    ['contradicted', (_, __, effect) => Object.assign(effect, { contradicted: true })],
    [
      'contradicted',
      (_, __, { attempts }) =>
        attempts.push({ source: 'lookup', event: 'retry', fence: 1 }, { source: 'send', event: 'applied', fence: 1 }),
    ],
    ['nobody signed that', ({ requests }) => requests.pop()],
  ])('are found: %s', async (problem, change) => {
    expect((await problemsIn(changed(change))).join('\n')).toContain(problem);
  });

  test("a stranger's key under an approver's name is found by pinning", async () => {
    const jws = await signDecision(approval, { verdict: 'approve' }, readPrivateKey(people.stranger.key));
    const record = changed((_, { decisions }) =>
      Object.assign(decisions[1], { jws, publicKey: people.stranger.entry.publicKey }),
    );
    expect(await problemsIn(record)).toEqual([]);
    const pinned = listOf(people.treasury.entry, people.cfo.entry);
    expect((await problemsIn(record, pinned))[0]).toContain('no configured approver');
  });
});

describe('a list of approvers with dates', () => {
  const { countedAt } = JSON.parse(text).requests[0].decisions[1];
  const later = new Date(Date.parse(countedAt) + 1).toISOString();
  const [old, rotated] = [people.cfo.entry, { ...people.cfo.entry, publicKey: people.stranger.entry.publicKey }];
  const problemsWith = (...entries) => problemsIn(open(text), listOf(people.treasury.entry, ...entries));

  test('counts a key, and its roles, for when it signed', async () => {
    expect(await problemsWith({ ...old, from: '2020-01-01', until: later }, { ...rotated, from: later })).toEqual([]);
    expect(await problemsWith({ ...old, until: later }, { ...old, roles: ['clerk'], from: later })).toEqual([]);
    expect((await problemsWith({ ...old, until: countedAt }))[0]).toContain(`does not have this key for ${countedAt}`);
    expect((await problemsWith({ ...old, roles: ['clerk'], until: later }, { ...old, from: later }))[0]).toContain(
      'none of the roles',
    );
  });

  test.each([
    ['listed twice for the same time', [old, { ...old, subject: 'twin', from: '2026-01-01' }]],
    ['until: expected a day in UTC', [{ ...old, until: '01/02/2026' }]],
    ['later than `from`', [{ ...old, from: '2026-02-01', until: '2026-01-01' }]],
    ['no such option', [{ ...old, untill: '2026-01-01' }]],
    ['is an object', [null]],
  ])('is refused: %s', (cause, entries) => {
    expect(() => listOf(...entries)).toThrow(cause);
  });
});

test("verify leaves a provider's answer unparsed, and nothing that only looks like one", () => {
  const record = JSON.parse(text);
  const attempt = { source: 'send', event: 'applied', detail: { data: [{}] } };
  record.task.input = { attempts: [attempt], calls: [1] };
  Object.assign(record.effects[0], { args: { nested: attempt }, attempts: [attempt, attempt] });
  const { task, effects } = open(signAudit(record, deploymentKey).bytes);
  expect(task).toEqual(record.task);
  expect(effects).toEqual([{ ...record.effects[0], attempts: Array(2).fill({ ...attempt, detail: {} }) }]);
});

test('a pruned task still exports and verifies', async () => {
  await prune(database.sql, 0);
  const { turns, requests, effects } = JSON.parse(await exported('pruned.json'));
  expect({ turns, requests, effects }).toEqual({
    turns: [],
    requests: JSON.parse(text).requests,
    effects: JSON.parse(text).effects,
  });
  const result = await verify('pruned.json', '--public-key', publicKey);
  expect(result).toMatchObject({ code: 0, stdout: expect.stringContaining('Pruned') });
});

test('export names a task that does not exist', async () => {
  await expect(readTaskRecord(database, 'acme/none')).rejects.toMatchObject({ code: 'not_found' });
});
