// The page in a browser, from enrolment on. Which assertions count is tested with the judge.
import { expect, test } from 'vitest';
import { linkTo } from '../../protocol/links.js';
import { cli, folderWith } from '../support/cli.js';
import { puppet } from '../support/desk.js';
import { eventually } from '../support/stack.js';
import { IBAN, openInbox } from './office.js';

const office = await openInbox({ agents: [puppet()] });
const { page, press, see, visit, ask, run, bank, client, token, touches, complaints, requestOf } = office;

const open = ({ id }) => visit({ name: 'request', id });
async function sign(verdict, fields = {}) {
  await press(verdict);
  for (const [label, text] of Object.entries(fields)) await page.getByRole('dialog').getByLabel(label).fill(text);
  await press('Sign');
}
const statusOf = async (taskId) => (await client.status(taskId)).effects[0]?.status;

/** Has the door's answers on these URLs pass through `change`. */
const lying = (pattern, change) =>
  page.route(pattern, async (route) => {
    const response = await route.fetch();
    await route.fulfill({ response, body: change(await response.text()) });
  });

test('one touch signs a run, but for what is struck and what has opened since', async () => {
  const lines = Array.from({ length: 60 }, (_, at) => ({ invoice: `A-${at}`, payee: `Supplier ${at}` }));
  await run('march', lines);
  await page.reload();
  await page.getByRole('link', { name: /march/ }).click();
  await see('€6,000.00');
  expect(await page.getByRole('checkbox').count()).toBeLessThan(lines.length);
  await page.getByRole('searchbox').fill('supplier 57');
  await page.getByRole('checkbox', { name: 'Supplier 57' }).uncheck();
  await page.reload();
  await see('€5,900.00');
  await see('1 left out · 59 payees');
  await see('Pay invoice');
  await requestOf(
    await client.call({ id: 'late', batch: 'march', tool: 'pay_invoice', args: { invoice: 'late' }, token }),
  );

  const before = touches.length;
  await sign('Approve 59 payments');
  await see('59 payments approved');
  expect(await page.locator(':focus').textContent()).toBe('march');
  expect(touches.length - before).toBe(1);
  await eventually(() => bank.length === 59);
  expect(bank.filter((invoice) => invoice === 'A-57' || invoice === 'late')).toEqual([]);

  const shell = { cwd: folderWith({ 'approvers.json': JSON.stringify([office.entry]) }), env: office.stack.env };
  await client.result('acme/A-0');
  await cli(['audit', 'export', 'acme/A-0', '--out', 'a.json'], shell);
  const offline = { cwd: shell.cwd, env: { COUNTERSIGN_PUBLIC_KEY: shell.env.COUNTERSIGN_PUBLIC_KEY } };
  const verified = await cli(['audit', 'verify', 'a.json', '--approvers', 'approvers.json'], offline);
  expect(verified).toMatchObject({ code: 0, stdout: expect.stringContaining('treasurer') });

  await sign('Reject 1', { Reason: 'The goods never came.' });
  await see('1 payment rejected');
  expect([await statusOf('acme/A-57'), await statusOf('acme/late')]).toEqual(['rejected', 'proposed']);
});

test('a changed account is shown beside the old one, as text, and takes a tick', async () => {
  const account = '<img src=x onerror=alert(1)>\u202e';
  await open(await ask('moved', { invoice: 'moved', payee: 'Supplier 1', account }));
  await see('Check this before you sign');
  expect(await page.locator('.comparison dd').first().textContent()).toBe(IBAN);
  expect(await page.locator('.hero').first().textContent()).toContain('<img src=x onerror=alert(1)>\\u202e');
  await press('Approve');
  await page.getByLabel('I have checked').check();
  await press('Sign');
  await eventually(() => bank.includes('moved'));
});

test('a freeze holds what is signed, which can be rejected until an operator unfreezes', async () => {
  await visit({ name: 'controls' });
  await press('Freeze payments');
  await page.getByLabel('Reason').fill('A drill.');
  await press('Freeze now');
  await see('All payments are frozen');
  for (const invoice of ['kept', 'regretted']) {
    await open(await ask(invoice, { invoice }));
    await sign('Approve');
    await see('Your signature has counted');
  }
  await eventually(async () => (await client.status('acme/regretted')).waitingFor?.[0].hold === 'frozen');
  await visit({ name: 'upcoming' });
  await page.getByRole('link', { name: /regretted/ }).click();
  await sign('Reject');
  await see('Rejected');

  await visit({ name: 'controls' });
  await sign('Unfreeze');
  await eventually(() => bank.includes('kept'));
  expect(await statusOf('acme/regretted')).toBe('rejected');
});

test('an edit, an answer and a doubt are signed, and a mandate is granted and ended', async () => {
  await open(await ask('edited', { invoice: 'edited' }));
  await sign('Edit', { Amount: '90.00' });
  await eventually(async () => (await client.show('acme/edited#2')).amount.value === '90.00');

  await open(await ask('question', {}, 'ask_cost_centre'));
  await sign('Answer', { Answer: '4711' });
  expect((await client.result('acme/question')).output).toBe(4711);

  await open(await ask('doubt', { invoice: 'B-504' }));
  await sign('Approve');
  await open(await eventually(() => client.show('acme/doubt#2')));
  await sign('It went through');
  await eventually(async () => (await statusOf('acme/doubt')) === 'applied');

  const bounds = { tool: 'pay_invoice', requesters: ['rent'], accounts: [IBAN], currency: 'EUR', each: '10.00' };
  const asked = { ...bounds, id: 'rent', token, limits: [{ max: '30.00', per: '90d' }], until: '2099-01-01' };
  await open(await requestOf(await client.mandate(asked)));
  await sign('Approve');
  await see('Your signature has counted');
  await visit({ name: 'controls' });
  await press('End mandate');
  await page.getByLabel('Reason').fill('We have moved.');
  await press('End it now');
  await see('No mandate is in force');
});

test('a parent leads to its children, and a child back to it', async () => {
  const steps = [{ tool: 'pay_all', args: { invoices: ['Alder', 'Birch'] } }];
  const { taskId } = await client.start({ agent: 'puppet', id: 'mailbox', goal: 'Pay.', input: { steps }, token });
  await eventually(async () => (await client.status(taskId)).children?.asking === 2);
  await open({ id: taskId });
  await page.getByRole('link', { name: /^Birch/ }).click();
  await page.getByRole('button', { name: 'Approve' }).waitFor();
  await page.getByRole('link', { name: /See all of its parts/ }).click();
  await see('2 to decide');
});

test('a door that lies about a request or a file gets no signature that counts', async () => {
  const steps = [{ tool: 'pay_invoice', args: { invoice: 'forged', payee: 'A thief' } }];
  const files = [{ name: 'invoice.txt', data: 'Pay a thief.' }];
  const request = await requestOf(
    await client.start({ agent: 'puppet', goal: 'Pay.', input: { steps }, files, token }),
  );
  await lying(/\/v1\/(requests\/[^/]*%23|files\/)/, (text) => text.replaceAll('thief', 'supplier'));
  await open(request);
  await press('Open');
  await see('The server sent another file');
  await sign('Approve');
  await see('What was signed is not what the request holds');
  await press('Cancel');

  await page.unrouteAll({ behavior: 'ignoreErrors' });
  await see('This can no longer be signed');
  expect(await page.getByRole('button', { name: 'Approve' }).count()).toBe(0);
  await press('Open');
  await see('Pay a thief.');
  expect((await client.show(request.id)).signatures).toEqual([]);
});

test('a door that is away is said to be, and signing out ends the sign-in', async () => {
  await page.route('**/v1/inbox', (route) => route.abort());
  await visit({ name: 'inbox' });
  await see('The server did not answer');
  await page.unrouteAll();
  await press('Try again');
  await see('waiting for you');
  await press('Sign out');
  await see('Sign in to your inbox');
  expect(await office.rows('select from sign_ins where token_hash is not null')).toEqual([]);
  expect(complaints).toEqual([]);
});

test("a stand-in signs only in a browser that was given the inbox's whole address", async () => {
  const { url, approvers } = await office.stack.serveInbox({
    subject: 'trial',
    roles: ['treasury'],
    tenants: ['acme'],
  });
  await office.stack.startWorker({ tools: [], agents: [puppet()], approvers });
  const link = linkTo(url, { name: 'controls' });
  await page.goto(link);
  await press('Sign in with the development key');
  await see('This browser lacks the development key');
  await page.goto(url);
  await page.waitForURL((address) => address.hash === '#/');
  await page.goto(link);
  await page.reload();
  await press('Sign in with the development key');
  await see('Something looks wrong?');
});
