import { outcome, webhook } from 'countersign';
import { beforeEach, expect, test } from 'vitest';
import { examineConfig } from '../../cli/doctor/config.js';
import { examineNotices } from '../../service/doctor/holds.js';
import { announceBatches } from '../../store/batches.js';
import { publishAll } from '../../store/events.js';
import { deliverEvents, handOutEvents, reviewHooks } from '../../workers/notifier.js';
import { folderWith } from '../support/cli.js';
import { openWorkbench, payTool } from './workbench.js';

const { deploy, freeze, pass, sql, unfreeze } = await openWorkbench();
const { signal } = new AbortController();
beforeEach(() => sql`truncate events, notices, hooks`);

/** A worker with these hooks. `logged` has its warnings and errors. */
async function workerWith(notify) {
  const logged = [];
  const note = (fields, message) => logged.push({ ...fields, message });
  const services = { ...(await deploy({ notify })).services, log: { warn: note, error: note } };
  const round = async () => {
    await reviewHooks(services, signal);
    for (const hook of services.hooks) await deliverEvents(services, hook, signal);
  };
  return { services, logged, round };
}

const raise = (...taskIds) =>
  publishAll(
    sql,
    taskIds.map((taskId) => ({ taskId, details: { type: 'task.lost' } })),
  );
const owed = async () => (await sql`select count(*)::int from notices`)[0].count;

/** A hook that notes what it gets, and fails while it is `down`. Its name stands for its URL. */
function listener(hookName, down = false) {
  const hook = ({ taskId }) => {
    if (hook.down) throw new Error('Down.');
    hook.got.push(taskId);
  };
  return Object.assign(hook, { hookName, down, got: [] });
}

test('with no notify hook, the events that need a person are logged, and the good news is not', async () => {
  const { services, startApproved, complete } = await deploy({
    tools: [payTool([], { run: () => outcome.failed('Declined for Nordwind.') })],
  });
  const call = await startApproved({ id: 'INV-1' });
  await complete(call);
  const { id: freezeId } = await freeze();
  await unfreeze();

  const warnings = [];
  await handOutEvents({ ...services, log: { warn: (fields) => warnings.push(fields) } }, signal);
  expect(warnings).toMatchObject([
    { event: 'request.opened', requestId: `${call.taskId}#1` },
    { event: 'effect.not_done', taskId: call.taskId, key: call.key, status: 'failed' },
    { event: 'freeze.set', freezeId },
  ]);
  expect(JSON.stringify(warnings)).not.toContain('Nordwind');
});

test("with no notify hook, a batch's approvals are logged once", async () => {
  const { services, start } = await deploy({ tools: [payTool([])] });
  for (const id of 'AB') await start({ id }, { batch: 'april' });
  await pass('1 min');
  await announceBatches(services.database, 10);
  const warnings = [];
  await handOutEvents({ ...services, log: { warn: (fields) => warnings.push(fields) } }, signal);
  expect(warnings).toMatchObject([{ event: 'batch.ready', batch: 'april' }]);
});

test('events about a payment carry its payee, amount and batch', async () => {
  const events = [];
  const tools = [payTool([], { run: () => outcome.failed('Declined.') })];
  const { services, startApproved } = await deploy({ tools, notify: (event) => events.push(event) });
  await startApproved({ id: 'INV-2', eur: '12.50', to: 'Nordwind' }, { batch: 'march' });
  await deliverEvents(services, services.hooks[0], signal);
  const facts = { payee: 'Nordwind', amount: { value: '12.50', currency: 'EUR' }, batch: 'march' };
  expect(events).toMatchObject(
    ['request.opened', 'request.closed', 'effect.not_done'].map((type) => ({ type, ...facts })),
  );
});

test('a hook that fails makes no other repeat, and gets its events after a restart that reorders the list', async () => {
  const [good, bad] = [listener('webhook good'), listener('webhook bad', true)];
  await raise('a/1');
  await (await workerWith([good, bad])).round();
  bad.down = false;
  await pass('2 min');
  await (await workerWith([bad, good])).round();
  expect([good.got, bad.got, await owed()]).toEqual([['a/1'], ['a/1'], 0]);
});

test('a hook that hangs makes no other wait', async () => {
  const good = listener('webhook good');
  const stopping = new AbortController();
  let reached;
  const hanging = new Promise((resolve) => {
    reached = resolve;
  });
  const { services } = await workerWith([() => new Promise(reached), good]);
  await raise('a/1');
  const stuck = deliverEvents(services, services.hooks[0], stopping.signal);
  await hanging;
  await raise('a/2');
  await deliverEvents(services, services.hooks[1], signal);
  expect(good.got).toEqual(['a/1', 'a/2']);
  stopping.abort();
  await stuck;
  expect(await owed()).toBe(2);
});

test('two functions with the same code each get every event', async () => {
  const got = [];
  const hookOf = (name) => () => got.push(name);
  await raise('a/1');
  await (await workerWith([hookOf('first'), hookOf('second')])).round();
  expect(got.sort()).toEqual(['first', 'second']);
});

test('what a hook was owed goes to the one that replaces it, once no worker has the old one', async () => {
  const [kept, mended, other] = [listener('webhook kept'), listener('webhook mended'), listener('function new')];
  await raise('a/1');
  await (await workerWith([kept, listener('webhook mistyped', true)])).round();
  const { round } = await workerWith([kept, mended, other]);
  await round();
  expect(mended.got).toEqual([]);
  await pass('61 s');
  await round();
  expect([kept.got, mended.got, other.got, await owed()]).toEqual([['a/1'], ['a/1'], [], 0]);
});

test('what a removed hook was owed is kept for three days, and then logged', async () => {
  const kept = listener('webhook kept');
  await raise('a/1');
  await (await workerWith([kept, listener('webhook removed', true)])).round();
  const { round, logged } = await workerWith([kept]);
  await pass('71 h');
  await round();
  expect(await owed()).toBe(1);
  await pass('2 h');
  await round();
  expect(logged).toMatchObject([
    { taskId: 'a/1', hook: 'webhook removed', message: expect.stringContaining('left the config') },
  ]);
  expect([kept.got, await owed()]).toEqual([['a/1'], 0]);
});

test('a hook that is down gets a hundred tries a round, and an event is given up after its last', async () => {
  const { round, logged } = await workerWith(listener('webhook down', true));
  await raise(...Array.from({ length: 250 }, (_, index) => `a/${index}`));
  await round();
  expect(logged).toMatchObject([{ events: 100, cause: 'Down.' }]);
  await sql`update notices set failures = 83`;
  await round();
  expect(logged.filter(({ message }) => message.includes('for good'))).toHaveLength(100);
  expect(await owed()).toBe(150);
});

test('a webhook is owed only the types that it names, under a name that hides its URL', async () => {
  const options = { url: 'http://127.0.0.1/T0KEN', secret: `whsec_${'A'.repeat(32)}`, types: ['freeze.set'] };
  const { services } = await workerWith(webhook(options));
  await raise('a/1');
  await freeze();
  await unfreeze();
  await handOutEvents(services, signal);
  expect(await sql`select hook, event from notices`).toMatchObject([
    { hook: expect.stringMatching(/^webhook [\da-f]{12}$/), event: { type: 'freeze.set', batch: null } },
  ]);
  expect(() => webhook({ ...options, types: ['freeze.sett'] })).toThrow('The webhook, types[0]:');
});

test('a list with anything but hooks is refused', () =>
  expect(deploy({ notify: [() => {}, 'a URL'] })).rejects.toThrow('The config, notify[1]: expected a function'));

test.each([
  ['', 'warning'],
  ['notify: []', 'warning'],
  ['notify() {}', 'ok'],
])('doctor says whether anybody is told, given { %s }', async (hook, status) => {
  const tool =
    "{ name: 'now', description: 'Now.', effect: 'read', direct: true, input: { type: 'object' }, run() {} }";
  const folder = folderWith({ 'config.mjs': `export default { tools: [${tool}], ${hook} };` });
  const { findings } = await examineConfig(`${folder}/config.mjs`);
  expect(findings).toContainEqual(expect.objectContaining({ check: 'notify', status }));
});

test('doctor names a hook that fails or that no worker serves, until it has been told', async () => {
  const hook = listener('chat', true);
  const { round, services } = await workerWith(hook);
  const finding = () => examineNotices({ sql });
  await raise('acme/a', 'acme/b');
  await handOutEvents(services, signal);
  expect((await finding()).status).toBe('ok');
  await pass('6 min');
  expect(await finding()).toMatchObject({ status: 'warning', detail: expect.stringMatching(/chat.*: 2. No worker/) });
  await round();
  expect((await finding()).detail).toMatch(/chat.*: 2. It fails/);
  hook.down = false;
  await pass('1 min');
  await round();
  expect((await finding()).status).toBe('ok');
});
