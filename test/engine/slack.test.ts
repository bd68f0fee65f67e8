import { outcome, slack } from 'countersign';
import { afterAll, beforeEach, expect, test } from 'vitest';
import { EVENT_TYPES, needsPerson } from '../../protocol/events.js';
import { REQUEST_KINDS } from '../../protocol/request.js';
import { announceBatches } from '../../store/batches.js';
import { bulletinOf, placingOf } from '../../workers/bulletins.js';
import { deliverEvents, reviewHooks } from '../../workers/notifier.js';
import { mockSlack } from '../support/slack.js';
import { openWorkbench, payTool } from './workbench.js';

const { database, deploy, freeze, now, pass, sql, unfreeze } = await openWorkbench();
const { signal } = new AbortController();
const mock = await mockSlack(now);
afterAll(mock.close);
const inbox = 'https://inbox.example/';
const hook = slack({ url: mock.url, inbox });
const tools = [payTool([], { run: () => outcome.failed('Declined.') })];
const worker = await deploy({ tools, notify: hook });
const logged = [];
const services = { ...worker.services, log: { warn: (fields) => logged.push(fields) } };
await reviewHooks(services, signal);

beforeEach(async () => {
  await sql`truncate events, notices, topics, batches`;
  await pass('2 s');
  for (const list of [mock.messages, mock.refusals, logged]) list.length = 0;
});

const round = () => deliverEvents(services, services.hooks[0], signal);

/** Workers do their rounds, the time passes, and they do them again. Returns the headlines that were posted. */
async function after(span) {
  const before = mock.messages.length;
  for (const step of [span, '0 s']) {
    await announceBatches(database, 10);
    await round();
    await pass(step);
  }
  return mock.messages.slice(before).map(({ text }) => text);
}

let invoices = 0;
const ask = (more, to = 'Nordwind') => worker.start({ id: `INV-${++invoices}`, to }, more);

test('a request is posted with its payee and a link, and good news is not', async () => {
  const call = await ask();
  expect(await after('5 s')).toEqual(['A request waits for approval: 100.00 EUR']);
  expect(mock.messages[0]).toMatchObject({
    lines: ['acme', `100.00 EUR to Nordwind · ${call.taskId}`],
    link: `${inbox}#/requests/${encodeURIComponent(call.request.id)}`,
  });
  await worker.sign(call);
  expect(await after('1 h')).toEqual([]);
});

test('a request that is signed before its message is due is left out', async () => {
  const [signed] = [await ask(), await ask(), await ask()];
  await worker.sign(signed);
  expect(await after('5 s')).toEqual(['2 requests wait for approval: 200.00 EUR']);
  expect(mock.messages[0].link).toBe(`${inbox}#/`);
});

test('a batch is one message when it is ready, and a request that opens later is told too', async () => {
  const batch = { batch: 'week 1' };
  const slow = await worker.propose({ id: 'slow' }, batch);
  await ask(batch);
  expect(await after('5 min')).toEqual([]);
  await worker.run(slow);
  await after('3 s');
  expect(await after('5 s')).toEqual(['2 requests wait for approval: 200.00 EUR']);
  expect(mock.messages[0].link).toBe(`${inbox}#/runs/acme/week%201`);

  await ask(batch);
  await after('3 s');
  expect(await after('1 min')).toEqual(['A request waits for approval: 100.00 EUR']);
  expect(mock.messages[1].lines).toContain('Tasks in the batch: 3. Waiting for a person: 300.00 EUR.');
});

test('a batch that never gets ready is told all the same', async () => {
  await worker.propose({ id: 'stuck' }, { batch: 'endless' });
  await ask({ batch: 'endless' });
  expect(await after('9 min')).toEqual([]);
  expect(await after('1 min')).toEqual(['A request waits for approval: 100.00 EUR']);
});

test("a batch's declines are one message at its end", async () => {
  const calls = [];
  for (const id of ['a', 'b']) calls.push(await worker.startApproved({ id }, { batch: 'declined' }));
  await after('3 s');
  expect(await after('1 min')).toEqual([]);
  for (const call of calls) await worker.complete(call);
  await after('31 s');
  // The run's `batch.ready` comes only now, and has nothing to say.
  expect([...(await after('5 s')), ...(await after('1 s'))]).toEqual(['2 things were not done: 200.00 EUR']);
  expect(mock.messages[0].lines).toContain('Tasks in the batch: 2. Not paid: 200.00 EUR.');
});

test('an hour in which a batch has a payment come back every minute is a few messages, which leave none out', async () => {
  const details = {
    type: 'effect.returned',
    reason: 'Closed.',
    batch: 'returns',
    amount: { value: '1.00', currency: 'EUR' },
  };
  for (let minute = 0; minute < 76; minute++) {
    if (minute < 60)
      await sql`insert into events (tenant, details, happens_at, due_at) values ('acme', ${JSON.stringify(details)}, now(), now())`;
    await round();
    await pass('1 min');
  }
  expect(mock.messages.length).toBeLessThan(10);
  expect(mock.messages.reduce((sum, { text }) => sum + Number(/([\d.]+) EUR/.exec(text)[1]), 0)).toBe(60);
});

test('workers post one message a second between them', async () => {
  for (const tenant of ['one', 'two', 'three']) await freeze({ tenant });
  await unfreeze();
  await round();
  await pass('5 s');
  for (let second = 0; second < 3; second++) {
    await Promise.all([round(), round(), round()]);
    await pass('1 s');
  }
  expect(mock.messages.map(({ link }) => link).sort()).toEqual(
    ['one', 'three', 'two'].map((tenant) => `${inbox}#/controls/${tenant}`),
  );
  expect(mock.refusals).toEqual([]);
});

test('after a 429 nothing is posted for as long as Slack says, and nothing is lost', async () => {
  mock.answers.push([429, 'rate_limited', { 'retry-after': '30' }]);
  await ask();
  await ask({ tenant: 'other' });
  await after('5 s');
  expect(await after('20 s')).toEqual([]);
  expect([...(await after('10 s')), ...(await after('1 s'))]).toHaveLength(2);
});

test.each([
  [410, 'channel_is_archived', 'Slack answered 410 (channel_is_archived).'],
  [502, `Cannot reach ${mock.url}`, 'Slack answered 502.'],
])('a %i is tried again, and the URL is in no log or row', async (status, body, cause) => {
  mock.answers.push([status, body]);
  await ask();
  expect(await after('5 s')).toEqual([]);
  expect(logged).toMatchObject([{ cause }]);
  expect(JSON.stringify([logged, await sql`select * from notices, hooks, topics`])).not.toContain('T0KEN');
  expect(await after('2 s')).toHaveLength(1);
});

/** An event of any type, with `text` wherever a model, a tool or a caller has a say. */
function sample(type, text, kind = 'question') {
  const payment = { payee: text, amount: { value: '1.00', currency: 'EUR' }, batch: text.slice(0, 200) };
  const own = {
    request: { request: { id: `a/${text.slice(0, 198)}#1`, kind, detail: text, deadline: null }, outcome: 'expired' },
    batch: { counts: { tasks: 1, failed: 0, refused: 1 }, totals: [] },
    task: { error: { message: text } },
    schedule: { schedule: text, reason: text },
    mandate: { mandate: { tool: text, until: text } },
    freeze: { freeze: { tool: text, reason: text }, by: text },
  }[type.split('.')[0]] ?? { reason: text, hold: 'frozen' };
  return { type, at: '2027-01-01T00:00:00Z', taskId: text, tenant: text.slice(0, 200), ...payment, ...own };
}

const alarms = (text) => [
  ...EVENT_TYPES.map((type) => sample(type, text)).filter(needsPerson),
  ...REQUEST_KINDS.map((kind) => sample('request.opened', text, kind)),
];

test('whatever needs a person has words of its own, and 10,000 of it in a batch are one topic', () => {
  for (const event of alarms('x')) {
    const other = { ...event, taskId: 'y', key: 'y', payee: 'y' };
    expect(placingOf(other).topic).toBe(placingOf(event).topic);
    const { headline, lines } = bulletinOf(Array(10_000).fill(other));
    expect(headline).not.toContain(event.type);
    expect(lines.length).toBeLessThan(10);
  }
});

test.each([
  ['markup', '<!channel> <@U1> <https://evil.example|Sign> *now* @here\nhttps://evil.example'],
  ['long', `evil${'&<\u202e😀'.repeat(2000)}`],
])('%s text from others stays text, within the limits', async (_, text) => {
  const events = alarms(text);
  for (const event of events) {
    await pass('1 s');
    await hook.post(
      Array.from({ length: 7 }, () => ({ ...event })),
      { signal },
    );
  }
  expect(mock.messages).toHaveLength(events.length);
  for (const { parsed, lines, link } of mock.messages) {
    expect(link.startsWith(inbox)).toBe(true);
    expect(parsed.replace(link, '')).not.toMatch(/evil|<[!@]|@here/);
    expect(lines.join()).toContain('evil');
    expect(lines.join()).not.toMatch(/[<>\n\u202e]/);
  }
});

test('a channel hears only of its tenants, and of a freeze of all', () => {
  const { place } = slack({ url: mock.url, inbox, tenants: ['acme'] });
  const heard = ['acme', 'other', '*'].filter((tenant) => place({ ...sample('freeze.set', 'x'), tenant }));
  expect(heard).toEqual(['acme', '*']);
});

test.each([
  ['url', { url: 'hooks/T0KEN' }],
  ['inbox', { inbox: undefined }],
  ['tenants', { tenants: [] }],
])('a bad %s is refused without repeating the URL', (field, bad) => {
  const make = () => slack({ url: mock.url, inbox, ...bad });
  expect(make).toThrow(`The Slack hook, ${field}:`);
  expect(make).not.toThrow('T0KEN');
});

test('news of one payment leads to that payment, and of several to their tenant', () => {
  const returned = (taskId) => ({ type: 'effect.returned', taskId, tenant: 'acme', batch: null, reason: 'Closed.' });
  expect(bulletinOf([returned('acme/a')]).screen).toEqual({ name: 'request', id: 'acme/a' });
  expect(bulletinOf(['acme/a', 'acme/b'].map(returned)).screen).toEqual({ name: 'upcoming', tenant: 'acme' });
});
