// Closing a month, on PostgreSQL alone.

import { copyFileSync, cpSync, readdirSync, rmSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import { afterAll, expect, inject, onTestFinished, test } from 'vitest';
import { signAudit } from '../../audit/file.js';
import { newDeploymentSecret, parseDeploymentKeys } from '../../auth/deployment-keys.js';
import { checkFolder } from '../../cli/audit/folder.js';
import { asCell } from '../../cli/report.js';
import { readBytes } from '../../cli/signing/files.js';
import { readPayments } from '../../client/payments.js';
import { loadSettings } from '../../config/settings.js';
import { hashOf } from '../../protocol/hash.js';
import { stepKey } from '../../protocol/ids.js';
import { limits } from '../../protocol/limits.js';
import { localService } from '../../service/local.js';
import { readTaskRecord } from '../../store/audit.js';
import { openDatabase } from '../../store/database.js';
import { listEffects } from '../../store/effect-list.js';
import { createDatabase, migrate } from '../../store/schema.js';
import { cliHere, folderWith } from '../support/cli.js';
import { camt, entry, transaction } from './files.js';

const url = await createDatabase(inject('servers').databaseUrl, `month_${Date.now()}`);
await migrate(url);
const database = openDatabase(url);
const service = localService(loadSettings({ DATABASE_URL: url }));
afterAll(() => Promise.all([database.close(), service.close()]));
const { sql } = database;

const secret = newDeploymentSecret();
const [deploymentKey] = parseDeploymentKeys(secret);
const { publicKey } = deploymentKey;
const env = { DATABASE_URL: url, COUNTERSIGN_DEPLOYMENT_KEYS: secret, COUNTERSIGN_PUBLIC_KEY: publicKey };
const MARCH = { since: new Date('2026-03-01'), until: new Date('2026-04-01') };
const inMarch = ['--since', '2026-03-01', '--until', '2026-04-01'];

const keyOf = (name, tenant = 'acme') => stepKey(`${tenant}/${name}`, 'pay', 1, hashOf({}));
const ref = (name, tenant) => keyOf(name, tenant).slice(0, 32);

/** A task with one effect of 10.00 EUR. `story` is its attempts, such as `02-28 sent, 02-28 applied`. */
async function record(name, story, { tenant = 'acme', state = 'applied', settlement, undoes, payee = 'Elm' } = {}) {
  const attempts = story.split(', ').map((part) => ({ at: `2026-${part.slice(0, 5)}T12:00Z`, event: part.slice(6) }));
  const sends = attempts.filter(({ event }) => event === 'sent').map(({ at }) => at);
  const [id, key] = [`${tenant}/${name}`, keyOf(name, tenant)];
  await sql`
    insert into tasks (id, tenant, subject, scopes, granted_at, agent, goal, input, fingerprint, created_at)
    values (${id}, ${tenant}, 'clerk', '[]', now(), 'payer', '""', 'null', '', ${sends[0]})`;
  await sql`
    insert into calls (key, task_id, step, position, tool, label, mutating, dispatched, looping, args_hash)
    values (${key}, ${id}, 1, 0, 'pay', '', true, true, false, '')`;
  await sql`
    insert into effects (key, task_id, tenant, tool, business_key, args, args_hash, preview, currency, amount_minor,
      payee, terms, state, fence, first_sent_at, sent_at, quiet_at, settlement, settlement_at, undoes)
    values (${key}, ${id}, ${tenant}, 'pay', ${name}, '{}', '', 'null', 'EUR', 1000, ${payee}, '{}', ${state},
      ${sends.length}, ${sends[0]}, ${sends.at(-1)}, now(), ${settlement}, ${settlement && attempts.at(-1).at}, ${undoes})`;
  let fence = 0;
  for (const { at, event } of attempts) {
    if (event === 'sent') fence++;
    await sql`insert into attempts (key, fence, source, event, created_at, gated) values (${key}, ${fence}, 'send', ${event}, ${at}, true)`;
  }
}

await record('february', '02-10 sent, 02-10 applied');
await record('resent', '02-27 sent, 02-27 unknown, 03-01 sent, 03-01 rate_limited, 03-01 applied');
await record('limited', '02-28 sent, 02-28 rate_limited, 03-02 sent, 03-02 applied', { payee: '=1+1, "Müller"' });
await record('absent', '02-26 sent, 02-26 unknown, 03-03 retry, 03-03 sent, 03-03 applied');
await record('refused', '03-04 sent, 03-04 failed', { state: 'not_applied' });
await record('returned', '02-11 sent, 02-11 applied, 02-12 settled, 03-05 returned', {
  state: 'released',
  settlement: 'returned',
});
await record('slipped', '03-31 sent, 03-31 auth_error, 04-01 sent, 04-01 applied');
await record('undone', '01-05 sent, 01-05 applied, 01-07 released', { state: 'released' });
await record('undo', '01-06 sent, 01-06 applied', { undoes: keyOf('undone') });
await record('theirs', '03-06 sent, 03-06 applied', { tenant: 'globex' });

const names = (effects) => effects.map(({ businessKey }) => businessKey);

test('an effect is dated by the first send that may have been applied', async () => {
  expect(names(await listEffects(sql, MARCH))).toEqual(['theirs', 'refused', 'absent', 'limited']);
  const february = { since: new Date('2026-02-01'), until: MARCH.since };
  expect(names(await listEffects(sql, february))).toEqual(['resent', 'returned', 'february']);
  expect(await listEffects(sql, { since: MARCH.until })).toMatchObject([{ sentAt: new Date('2026-04-01T12:00Z') }]);
});

test('a statement should hold what went out or came back in its period, and may name any payment', async () => {
  const references = () => [ref('february').slice(0, 12), ref('undo'), ref('theirs', 'globex'), 'f'.repeat(12)];
  const { expected, mentioned } = await readPayments(service, { ...MARCH, tenant: 'acme' }, references);
  expect(names(expected)).toEqual(['returned', 'absent', 'limited']);
  expect(expected[0]).toMatchObject({
    settledAt: new Date('2026-02-12T12:00Z'),
    releasedAt: new Date('2026-03-05T12:00Z'),
  });
  expect(names(mentioned).sort()).toEqual(['absent', 'february', 'limited', 'returned', 'undo', 'undone']);
  for (const account of [{ tool: ['refund'] }, { currency: 'USD' }]) {
    expect((await readPayments(service, account, () => [])).expected).toEqual([]);
  }
});

test('a payment comes with its account, and with the other effects that have one of its business keys', async () => {
  onTestFinished(() => sql`delete from effect_keys`);
  const keys = { february: ['A', 'B'], absent: ['B', 'C'], limited: ['c'], undo: ['C'] };
  for (const [name, own] of Object.entries(keys)) {
    await sql`insert into effect_keys select ${keyOf(name)}, 'acme', key, lower(key) from unnest(${own}::text[]) as key`;
  }
  await sql`insert into effect_keys values (${keyOf('theirs', 'globex')}, 'globex', 'C', 'c')`;
  await sql`update effects set account = '12345678' where key = ${keyOf('absent')}`;
  const { expected } = await readPayments(service, { ...MARCH, tenant: 'acme' }, () => []);
  const sentAt = new Date('2026-02-10T12:00Z');
  expect(expected).toMatchObject([
    { rivals: [] },
    { account: '12345678', rivals: [{ reference: ref('february'), businessKey: 'B', state: 'applied', sentAt }] },
    { account: null, rivals: [] },
  ]);
});

test('--read shows several files with no ledger', async () => {
  const cwd = folderWith({ 'a.xml': camt([entry('200', '')]), 'b.csv': 'Viite;Määrä;Suunta\nx;1,50;C' });
  const flags = ['--columns', 'amount=Määrä,direction=3', '--currency', 'SEK', '--json'];
  expect(await cliHere(['reconcile', 'a.xml', 'b.csv', '--read', ...flags], { cwd })).toMatchObject({
    code: 0,
    json: { entries: 2, totals: { EUR: '-200.00', SEK: '1.50' }, balancesAddUp: [null, null], problems: [] },
  });
});

test('reconcile takes its period from the file or the options, and exits with 1 on a difference', async () => {
  const lines = ['absent', 'limited'].map((name) => entry('10.00', transaction(ref(name))));
  const back = entry('10.00', transaction(ref('returned')), { direction: 'CRDT' });
  const cwd = folderWith({
    'march.xml': camt([...lines, back]),
    'march.csv': `reference,amount,currency\n${ref('absent')},10,EUR`,
  });
  const [agreed, differing] = await Promise.all([
    cliHere(['reconcile', 'march.xml', '--tenant', 'acme', '--json'], { cwd, env }),
    cliHere(['reconcile', 'march.csv', ...inMarch], { cwd, env }),
  ]);
  expect(agreed).toMatchObject({
    code: 0,
    json: { matched: 2, differences: [], reversed: [{ businessKey: 'returned' }] },
  });
  expect(differing.code).toBe(1);
  expect(differing.stdout.match(/(?<=not_at_bank +)\w+/g)).toEqual([
    ref('returned'),
    ref('limited'),
    ref('theirs', 'globex'),
  ]);
});

test('the report has each effect of the period, with its people', async () => {
  await sql`
    with request as (
      insert into requests (id, task_id, number, topic, kind, step, body, trail, outcome, closed_at)
      values ('r', 'acme/february', 1, '', 'approval', 1, '{}', '[]', 'approve', '2026-02-10T11:00Z')
    ), approved as (update effects set approval_id = 'r' where business_key = 'february')
    insert into decisions (task_id, request_id, jws, counted, receipt, subject, verdict)
    select 'acme/february', 'r', '', subject <> 'stranger', '{}', subject, 'approve'
    from unnest(array['treasury', 'stranger', 'cfo']) as subject`;
  const { stdout } = await cliHere(['effects', '--csv', '--since', '2026-02-01', '--until', '2026-03-03'], { env });
  expect(parse(stdout, { columns: true, bom: true })).toMatchObject([
    {
      reference: ref('february'),
      amount: '10.00',
      currency: 'EUR',
      requester: 'clerk',
      signers: 'treasury; cfo',
      approved_at: '2026-02-10T11:00:00.000Z',
    },
    { state: 'released', settlement: 'returned', settlement_at: '2026-03-05T12:00:00.000Z', signers: '' },
    { business_key: 'resent', business_keys: '["resent"]', account: '' },
    { payee: `'=1+1, "Müller"`, sent_at: '2026-03-02T12:00:00.000Z' },
  ]);
});

test.each([
  [' +1', "' +1"],
  ['@SUM(A1)', "'@SUM(A1)"],
  ['Elm;-2+3', "Elm;'-2+3"],
  ['\t=1\n', '\\u0009=1\\u000a'],
  ['0012', "'0012"],
  ['26-1-12', "'26-1-12"],
  ['3M Europe', '3M Europe'],
])('%j stays text in a spreadsheet', (text, cell) => {
  expect(asCell(text)).toBe(cell);
});

test("a period's folder verifies, and not with a task left out, swapped or added", async () => {
  const cwd = folderWith();
  const exportMarch = () =>
    cliHere(['audit', 'export', ...inMarch, '--tenant', 'acme', '--out', 'march'], { cwd, env });
  expect((await exportMarch()).code).toBe(0);
  const files = readdirSync(join(cwd, 'march')).sort();
  expect(files.map((name) => name.split('-')[1] ?? name)).toEqual([
    'absent',
    'limited',
    'refused',
    'returned',
    'slipped',
    'manifest.json',
  ]);

  const changed = join(cwd, 'changed');
  cpSync(join(cwd, 'march'), changed, { recursive: true });
  rmSync(join(changed, files[0]));
  copyFileSync(join(changed, files[2]), join(changed, files[1]));
  copyFileSync(join(changed, files[2]), join(changed, 'more.audit.json'));
  truncateSync(join(changed, files[3]), 900);
  const [again, whole, broken] = await Promise.all([
    exportMarch(),
    cliHere(['audit', 'verify', 'march', '--json'], { cwd, env }),
    cliHere(['audit', 'verify', 'changed'], { cwd, env }),
  ]);
  expect(again).toMatchObject({ code: 1, stderr: expect.stringContaining('not empty') });
  expect(whole.json).toMatchObject({
    valid: true,
    tenant: 'acme',
    tasks: 5,
    effects: 5,
    unapproved: ['absent', 'limited', 'refused', 'returned', 'slipped'].map((name) => `acme/${name}`),
    until: MARCH.until.toISOString(),
  });
  expect(broken.code).toBe(1);
  expect(broken.stderr).toMatch(
    /absent: It was left out.*limited: .* is not the file.*returned: .* was cut.*more.audit.json is not in/,
  );

  truncateSync(join(changed, 'manifest.json'), 600);
  await expect(checkFolder(changed, [publicKey])).rejects.toThrow('was cut');
  rmSync(join(changed, 'manifest.json'));
  await expect(checkFolder(changed, [publicKey])).rejects.toThrow('has no manifest.json');
});

test('export refuses by name what verify would refuse', async () => {
  const task = await readTaskRecord(database, 'acme/limited');
  const original = { ...limits };
  onTestFinished(() => Object.assign(limits, original));
  Object.assign(limits, { auditCheckedBytes: 2 ** 18, auditFileBytes: 2 ** 20 });
  const long = (bytes) => [{ text: 'x'.repeat(bytes) }];
  expect(signAudit({ ...task, turns: long(2 ** 19) }, deploymentKey).bytes.length).toBeGreaterThan(2 ** 19);
  expect(() => signAudit({ ...task, requests: long(2 ** 19) }, deploymentKey)).toThrow('limit of 0.25 MiB');
  expect(() => signAudit({ ...task, turns: long(2 ** 20) }, deploymentKey)).toThrow('limit of 1 MiB');
  const file = join(folderWith({ big: 'x'.repeat(2 ** 20 + 1) }), 'big');
  await expect(readBytes('it', file, 2 ** 20)).rejects.toThrow('limit of 1 MiB');
});
