// All that can happen. A move is plain JSON, and names its target, so that it means the same in a shorter run.
// `draw` gives one, or nothing if none is possible now. `make` returns false if its target is not there.

import { isDeepStrictEqual } from 'node:util';
import { keyIdOf } from '../../auth/approver-keys.js';
import { sign, signDecision } from '../../auth/decision.js';
import { about } from '../../client/calls.js';
import { reviewHeldCalls } from '../../engine/gate/review.js';
import { reviewMandates } from '../../engine/mandates/force.js';
import { reviewRequests } from '../../engine/requests/review.js';
import { isBehind, witnessStops } from '../../engine/restore.js';
import { decisionOn, decisionOnList, entryOn } from '../../protocol/decision.js';
import { signWithPasskey } from '../../protocol/passkey.js';
import { recover } from '../../service/maintenance/recover.js';
import { standingOfSignIn } from '../../service/sign-in.js';
import { prune } from '../../store/pruning.js';
import { afterTheSend, noticeStalls, noticingTerminations, sweep } from '../../workers/sweeper.js';
import { WAKERS } from '../../workers/wakers.js';
import { checkAnswer, checkFetched, checkInbox, checkJoin, checkRecovered } from './checker.js';
import { clock, DAY, HOUR, MINUTE } from './clock.js';
import { DEPLOYS, PEOPLE, REQUESTER } from './config.js';
import { ACCOUNTS, ANSWERS, SPELLINGS } from './provider.js';

const MOST_TASKS = 9;
const MOST_RUNS = 5;
const MOST_PARENTS = 3;

export const CHORES = {
  async wake(services, temporal) {
    for (const waker of WAKERS) await waker(services, temporal);
  },
  async sweep(services, temporal) {
    await noticingTerminations()(services, temporal);
    await sweep(services, temporal);
    await noticeStalls(services);
  },
  afterTheSend,
  async review(services) {
    await reviewMandates(services.database, services);
    await reviewRequests(services);
    await reviewHeldCalls(services, true);
  },
  witness: async ({ database, host }) => isBehind(database, await host.witnessed()),
  async outbox({ database, host }, _, world) {
    const beganAt = ++world.tick;
    await witnessStops(database, host);
    world.noteWitnessed(beganAt);
  },
};

const named = (items, field, name) => [...items].find((item) => item[field] === name);
const short = (key) => key.slice(0, 6);
const effectNamed = ({ rows }, name) => rows.effects.find(({ key }) => key.startsWith(name));
export const waitingActivities = ({ temporal }) => [...temporal.activities].filter(({ attempt }) => !attempt);
export const pausedProcesses = ({ processes }) => [...processes].filter(({ paused }) => paused);
export const hangingSends = ({ provider }) => provider.sends.filter(({ answer, process }) => answer && !process.killed);

/** Draws one of `items`, and makes a move of it. */
const oneOf = (random, items, moveOf) => (items.length > 0 ? moveOf(random.pick(items)) : undefined);

/** How far a process gets in one move, and what it meets on the way. */
function wayOf({ features, log, rows }, random) {
  const { outages, storms, crashes } = features;
  // The first send must be given up, and a second must land, for the two to meet on one key.
  if (features.theme === 'lost doubts' && random.chance(0.8))
    return rows.effects.some(({ state }) => state === 'not_applied') ? {} : { bank: 'dropped' };
  // Outages come in spells too, so that doubts last long enough for other moves to meet them.
  if (outages && (storms || log.length % 100 < 45) && random.chance(0.8))
    return { bank: random.pick(['dropped', 'dropped', 'answer lost', 'delayed']), lookups: 'down' };
  return {
    ...(random.chance(crashes ? 0.3 : 0.08) && { steps: random.pick([1, 2, 3, 4, 5, 6, 7, 8]) }),
    ...(outages && random.chance(0.5) && { bank: random.pick(Object.keys(ANSWERS)) }),
    ...(features.runs && random.chance(0.3) && { butFor: random.pick([0, 1]) }),
    ...(outages && random.chance(0.2) && { trouble: random.pick(['down', 'down', 'locked out', 'no witness']) }),
  };
}

function callOf({ features, provider }, random) {
  const spell = (invoice) =>
    features.spellings && random.chance(0.25) ? random.pick([invoice.toLowerCase(), `${invoice}\u200b`]) : invoice;
  const lists = features.groups ? ['A', 'B', 'AB', 'AB', 'BA', 'BC', 'D'] : ['A', 'A', 'A', 'B', 'B', 'C', 'D'];
  const invoices = [...random.pick(features.oneInvoice ? ['A'] : lists)].map(spell);
  if (features.groups && features.spellings && random.chance(0.1))
    return { tool: 'pay', args: { invoices: ['A', 'a'] } };
  if (random.chance(0.04)) return { tool: 'pay', args: { invoices: 7 } };
  if (features.undo === 'none' || !random.chance(0.15)) return { tool: 'pay', args: { invoices } };
  const { vendor, name, account, cents } = provider.erp.A;
  return { tool: 'refund', args: { invoices: ['A'], cents, vendor, name, account } };
}

/** A call that delegates. Its children call the tool, or are agents, and now and then one tries to delegate too. */
function splitOf(world, random) {
  const { features } = world;
  const childOf = (id) => {
    const call = random.chance(0.05) ? { tool: 'split', args: { children: [] } } : callOf(world, random);
    if (features.direct && random.chance(0.5)) return { id, call };
    return { id, steps: [call], ...(features.files && { file: random.pick(['One invoice.', 'Another.']) }) };
  };
  return { tool: 'split', args: { children: [...random.pick(['a', 'ab', 'abc'])].map(childOf) } };
}

const wantsParent = ({ features, counts }, random) =>
  features.children && (counts.parent ?? 0) < MOST_PARENTS && random.chance(features.theme === 'children' ? 0.8 : 0.3);

/** A parent may read its mailbox again, in the same turn or a later one, and so name some of its children twice. */
function parentOf(world, random) {
  world.count('parent');
  const call = splitOf(world, random);
  if (world.features.direct && random.chance(0.3)) return { call };
  const again = { ...call, args: { children: [...call.args.children, { id: 'd', steps: [callOf(world, random)] }] } };
  const own = callOf(world, random);
  return {
    steps: random.pick([[call], [call], [call, again], [[call, again]], [[call, own]]]),
    fails: random.chance(0.2),
  };
}

/** What a person who has looked at the bank's statement would say. */
export function truthAbout({ provider }, { topic }) {
  return provider.paymentOf(topic) ? 'applied' : 'not_applied';
}

function verdictOn(world, random, request) {
  const { rejections, lies, stops } = world.features;
  const { kind, outcome, body } = request;
  if (outcome) return rejections && random.chance(0.4) ? 'reject' : undefined;
  if (body.policy.approve) {
    if (world.features.editable && random.chance(body.undo ? 0.5 : 0.15)) return 'edit';
    return rejections && random.chance(0.25) ? 'reject' : 'approve';
  }
  if (stops && random.chance(0.08)) return 'abort';
  if (kind !== 'unknown_outcome') return 'retry';
  if (lies && random.chance(0.4)) return random.pick(['applied', 'not_applied', 'retry']);
  if (truthAbout(world, request) === 'applied') return 'applied';
  // Giving a send up and then, after a loss, retrying it is what puts two effects on one key.
  if (world.features.theme === 'lost doubts' && random.chance(0.8)) return world.lostAt ? 'retry' : 'not_applied';
  return random.pick(['not_applied', 'retry']);
}

/** Those that are open, or approved and not yet carried out. */
function liveRequests({ rows }) {
  const unfinished = ({ topic }) => named(rows.calls, 'key', topic)?.status === null;
  return rows.requests.filter((each) => !each.outcome || (each.outcome === 'approve' && unfinished(each)));
}

/** What the checker knows of a signature. */
function decisionOf(world, { body, topic }, { jws, verdict, by }) {
  const payment = world.provider.paymentOf(topic);
  // Whoever says that nothing was paid, while a send may yet land, has told the truth. The engine must not take it.
  const isFalse = {
    unknown_outcome: verdict !== 'abort' && (verdict === 'applied') !== Boolean(payment),
    release: verdict === 'approve' && !payment?.returned,
  }[body.kind];
  return { jws, body, topic, verdict, by, sentAt: ++world.tick, isFalse, rows: world.rows };
}

/** People sign with their key for the CLI, or with their passkey. A faulty touch must never count. */
const TOUCHES = { good: {}, unverified: { flags: 0x01 }, elsewhere: { origin: 'https://example.com' } };
const touchOf = (random) =>
  random.chance(0.4) && { touch: random.weighted({ good: 8, unverified: 0.5, elsewhere: 0.5 }) };
const isFaulty = (touch) => touch !== undefined && touch !== 'good';
const signAs = ({ by, touch }, decision) =>
  touch
    ? signWithPasskey('decision', decision, PEOPLE[by].passkey.touch(TOUCHES[touch]))
    : sign(decision, PEOPLE[by].key);

/** The operations that change nothing, each with its input. */
const READS = {
  getTask: ({ task }) => about(task),
  getSteps: ({ task }) => about(task),
  listTasks: () => ({ effects: 'true' }),
  listRequests: () => ({}),
  getRequest: ({ task }) => about(`${task}#1`),
  checkSigning: (_, { requests }) => ({ keyId: keyIdOf(PEOPLE.first.key), requests: requests.map(({ id }) => id) }),
  listEffects: () => ({ report: 'true' }),
  getUpcoming: () => ({ payments: 'true' }),
  listPaymentKeys: () => ({}),
  findPayments: (_, { effects }) => ({ starts: effects.map(({ key }) => key) }),
  getBatch: () => ({ id: 'r1' }),
  listFreezes: () => ({}),
  listLimits: () => ({}),
  listTools: () => ({}),
  listMandates: () => ({ all: 'true' }),
};

/** Whoever stores a decision or a cancellation may then find Temporal away. */
const awayOf = ({ features }, random) => features.outages && random.chance(0.2) && { away: true };

const doubtsOf = ({ rows }) => rows.effects.filter(({ state }) => state === 'unknown' || state === 'in_flight');

const parentsOf = ({ rows }) => rows.splits.flatMap(({ taskId, status }) => (status ? [] : taskId));

const tasksOf = ({ rows }) => [...rows.tasks.map(({ id }) => id), ...rows.queued];

/** The moments at which a theme aims its moves. */
export function momentOf(world) {
  const { effects, requests, calls } = world.rows;
  const own = effects.filter(({ stub }) => !stub);
  const isUnsent = (key) => !effectNamed(world, key) && named(calls, 'key', key)?.status === null;
  const sentAt = ({ key }) => world.provider.sends.find((send) => send.key === key)?.committedAt;
  return {
    deployed: !isDeepStrictEqual(world.terms, world.features),
    doubt: own.some(({ state }) => state === 'unknown'),
    unused: requests.some(({ topic, outcome }) => outcome === 'approve' && isUnsent(topic)),
    /** An effect from before the backup has been given up, and another has been sent since. */
    retaken:
      own.some((effect) => effect.state === 'not_applied' && sentAt(effect) < world.backedUpAt) &&
      own.some((effect) => sentAt(effect) > world.backedUpAt),
  };
}

/** `late`: the task had ended, so the stop changed nothing, and binds no line that is taken up again or restored. */
function noteStops(world, how, taskIds) {
  const at = ++world.tick;
  function isLate(id) {
    const { state = 'running', stop } = named(world.rows.tasks, 'id', id) ?? {};
    return state !== 'running' && (stop !== null || !doubtsOf(world).some(({ taskId }) => taskId === id));
  }
  const workflowOf = (id) => named(world.rows.tasks, 'id', id)?.run ?? id;
  for (const taskId of taskIds)
    world.stops.push({ how, taskId, at, late: isLate(taskId), workflow: workflowOf(taskId) });
}

/** Does something to the workflow that serves a task. That stops a whole run, but for the lines that are leaving it. */
const inTemporal = (act) => (world, task) => {
  const { run } = named(world.rows.tasks, 'id', task) ?? {};
  const workflow = named(world.temporal.running, 'id', run ?? task);
  if (!workflow) return false;
  act(world.temporal, workflow);
  const staying = ({ id }) =>
    !doubtsOf(world).some(({ taskId }) => taskId === id) && !named(world.temporal.running, 'id', id);
  return run ? world.rows.tasks.filter((each) => each.run === run && staying(each)).map(({ id }) => id) : [task];
};

const stopping = (how, stop) => ({
  weight: 0.7,
  draw(world, random) {
    const inDoubt = doubtsOf(world).map(({ taskId }) => taskId);
    const parents = parentsOf(world);
    const aimed = parents.length > 0 && random.chance(0.6) ? parents : [...inDoubt, ...world.rows.queued];
    const tasks = random.chance(0.7) ? aimed : tasksOf(world);
    return world.features.stops && oneOf(random, tasks, (task) => ({ task, ...awayOf(world, random) }));
  },
  async make(world, { task }) {
    if (!tasksOf(world).includes(task)) return false;
    const stopped = await stop(world, task);
    if (stopped === false) return false;
    noteStops(world, how, Array.isArray(stopped) ? stopped : [task]);
  },
});

function drawLoss(world, random) {
  const { backedUpAt, counts, provider, committedStops } = world;
  const losesSend = provider.sends.some(({ committedAt }) => committedAt > backedUpAt);
  const losesStop = committedStops.some(([{ lostAt }, at]) => at > backedUpAt && !lostAt);
  return backedUpAt && (counts.loss ?? 0) < 3 && (losesSend || losesStop || random.chance(0.1)) && {};
}

function goBack(world) {
  world.count('loss');
  world.lostOn = clock.now;
  return world.goBack();
}

async function runRecover(world, restored) {
  const recovery = await world.command((link) => recover(link, link.database, { restored }));
  world.behind = false;
  world.restoredAt = ++world.tick;
  await world.look();
  checkRecovered(world, recovery);
}

/** Most tasks wait for a mandate, or few would be paid under one. */
function awaitsMandate({ features, log, rows }, random) {
  const granted = rows.requests.some(({ kind, outcome }) => kind === 'mandate' && outcome === 'approve');
  return features.mandates && log.length < 100 && !granted && random.chance(0.9);
}

function callerOf(tenant) {
  const caller = { tenant, subject: REQUESTER };
  return { ...caller, token: JSON.stringify({ ...caller, scopes: [], grantedAt: clock.now }) };
}

export const MOVES = {
  // Callers.
  start: {
    weight: 3,
    draw(world, random) {
      const { features, counts } = world;
      if ((counts.task ?? 0) >= MOST_TASKS) return undefined;
      if (awaitsMandate(world, random)) return undefined;
      const task = `${features.twoTenants && random.chance(0.4) ? 'globex' : 'acme'}/t${world.count('task')}`;
      const call = () => callOf(world, random);
      const mishap = features.crashes && random.chance(0.15) ? { diesAfter: 1 } : awayOf(world, random);
      if (wantsParent(world, random)) return { task, ...parentOf(world, random), ...mishap };
      if (features.direct && random.chance(0.6)) return { task, call: call(), ...mishap };
      const steps = random.pick([() => [call()], () => [call()], () => [call(), call()], () => [[call(), call()]]])();
      const file = features.files && { file: random.pick(['One invoice.', 'Another.']) };
      return { task, steps, ...file, fails: random.chance(features.undoOnFailure ? 0.4 : 0.05), ...mishap };
    },
    async make(world, { task, call, steps, fails, file, diesAfter }) {
      const { id, tenant } = about(task);
      const upload = file && { name: 'invoice.txt', data: Buffer.from(file) };
      const files = upload && [await world.perform('addFile', upload, { tenant, subject: REQUESTER })];
      if (files) world.files.set(task, { text: file, files });
      const work = call ?? { agent: 'payables', goal: 'Pay.', input: { steps, fails }, files };
      if (call) world.asked.push({ task, call, at: clock.now });
      return world.perform('startTask', { ...work, id }, callerOf(tenant), diesAfter);
    },
  },
  /** As over MCP: a call with no ID, which most often repeats an earlier one. */
  call: {
    weight: 2,
    draw(world, random) {
      const { features, counts, asked, rows } = world;
      if (!features.direct || (counts.call ?? 0) >= MOST_TASKS) return undefined;
      // Most wait until a call has its answer or is stopped, or all would be spent on tasks that are still open.
      const over = asked.filter(({ task }) =>
        rows.tasks.some(({ id, state, stop }) => id === task && (stop || state !== 'running')),
      );
      if (over.length === 0 && random.chance(0.8)) return undefined;
      const again = asked.length > 0 && random.chance(0.8) && random.pick(over.length > 0 ? over : asked);
      const task = `${again ? about(again.task).tenant : 'acme'}/c${world.count('call')}`;
      const mishap = features.crashes && random.chance(0.15) ? { diesAfter: 2 } : awayOf(world, random);
      return { task, call: again ? again.call : callOf(world, random), ...mishap };
    },
    async make(world, { task, call, diesAfter }) {
      const { id, tenant } = about(task);
      // A new task gets the move's name for its random ID, so that a seed gives one run.
      crypto.randomUUID = () => id;
      const answer = await world.perform('callTool', call, callerOf(tenant), diesAfter);
      delete crypto.randomUUID;
      if (answer) checkJoin(world, tenant, call, answer);
      world.asked.push({ task, call, at: clock.now });
    },
  },
  'run a file': {
    weight: 2.5,
    draw(world, random) {
      const { features, counts, lines: earlier } = world;
      if (!features.direct || !features.runs || (counts.run ?? 0) >= MOST_RUNS || awaitsMandate(world, random))
        return undefined;
      const lineOf = () => {
        const again = earlier.size > 0 && (random.chance(0.35) || counts.task >= MOST_TASKS);
        const [task, call] = again
          ? random.pick([...earlier])
          : [
              `acme/t${world.count('task')}`,
              (features.children && random.chance(0.1) ? splitOf : callOf)(world, random),
            ];
        return { task, call };
      };
      const lines = Array.from({ length: random.pick([2, 3, 4, 5]) }, lineOf);
      const mishap = features.crashes && random.chance(0.15) ? { diesAfter: 1 } : awayOf(world, random);
      return { id: `r${world.count('run')}`, lines, ...mishap };
    },
    make(world, { id, lines, diesAfter }) {
      for (const { task, call } of lines) {
        world.lines.set(task, call);
        world.asked.push({ task, call, at: clock.now });
        // A line that a revocation or its run's termination kept from being admitted is asked for anew.
        const isNew = !world.rows.queued.includes(task) && !world.rows.tasks.some((row) => row.id === task);
        if (isNew)
          world.stops = world.stops.filter((stop) => stop.taskId !== task || (stop.how === 'row' && !stop.revocation));
      }
      const calls = lines.map(({ task, call }) => ({ ...call, id: about(task).id }));
      return world.perform('startRun', { id, calls }, callerOf('acme'), diesAfter);
    },
  },
  read: {
    weight: 3,
    draw: (world, random) =>
      oneOf(random, tasksOf(world), (task) => ({ task, operation: random.pick(Object.keys(READS)) })),
    async make(world, move) {
      const { task, operation } = move;
      if (!tasksOf(world).includes(task)) return false;
      const { tenant } = about(task);
      checkAnswer(
        world,
        operation,
        tenant,
        await world.perform(operation, READS[operation](move, world.rows), { tenant }),
      );
    },
  },
  fetch: {
    weight: 1,
    draw: (world, random) => oneOf(random, [...world.files.keys()], (task) => ({ task })),
    async make(world, { task }) {
      if (!world.files.has(task)) return false;
      const [{ sha256 }] = world.files.get(task).files;
      const asker = { tenant: about(task).tenant, reads: false, approves: false };
      const fetchAs = (subject) => world.perform('getFile', { sha256 }, { ...asker, subject });
      checkFetched(world, task, await fetchAs(REQUESTER), await fetchAs('stranger'));
    },
  },

  // Workers.
  work: {
    weight: 30,
    draw: (world, random) =>
      oneOf(random, waitingActivities(world), ({ label }) => ({ activity: label, ...wayOf(world, random) })),
    make(world, { activity, steps }) {
      const found = named(waitingActivities(world), 'label', activity);
      return found ? world.advance(world.attempt(found), steps) : false;
    },
  },
  chore: {
    weight: 7,
    draw: (world, random) => ({
      chore: random.weighted({
        wake: 4,
        sweep: 2,
        afterTheSend: 2,
        review: 0.5,
        witness: 0.3,
        outbox: 0.5,
      }),
      ...wayOf(world, random),
    }),
    make: (world, { chore, steps }) =>
      world.advance(
        world.spawn(`${chore} #${world.count(chore)}`, (...given) => CHORES[chore](...given, world)),
        steps,
      ),
  },
  resume: {
    weight: 6,
    draw: (world, random) =>
      oneOf(random, pausedProcesses(world), ({ label }) => ({ process: label, ...wayOf(world, random) })),
    make(world, { process, steps }) {
      const found = named(pausedProcesses(world), 'label', process);
      return found ? world.advance(found, steps) : false;
    },
  },
  /** With `slow`, Temporal only takes it for dead. */
  crash: {
    weight: 3,
    draw: ({ features, processes }, random) =>
      features.crashes && oneOf(random, [...processes], ({ label }) => ({ process: label, slow: random.chance(0.5) })),
    make(world, { process, slow }) {
      const found = named(world.processes, 'label', process);
      if (!found) return false;
      return slow ? world.abandon(found) : world.kill(found);
    },
  },
  deploy: {
    weight: 0.8,
    draw(world, random) {
      // A signer's leaving matters most under a doubt, and a stricter policy under a signature that is not used yet.
      const { doubt, unused } = momentOf(world);
      const aimed = [doubt && 'first leaves', unused && 'stricter'].filter(Boolean);
      const isAimed = world.features.theme !== 'none' && random.chance(0.8);
      const changes = isAimed ? (aimed.length > 0 ? aimed : ['back']) : Object.keys(DEPLOYS);
      return world.features.deploys && { change: random.pick(changes) };
    },
    make(world, { change }) {
      // The checker must know until when a signer was gone.
      if (world.terms.without) world.absence = { of: world.terms.without, until: ++world.tick };
      return world.deploy(DEPLOYS[change](world.features));
    },
  },
  wait: {
    weight: 4,
    draw: (_, random) => ({ minutes: Number(random.weighted({ 1: 4, 6: 3, 20: 4, 90: 2, 780: 0.7, 5000: 0.2 })) }),
    make: (world, { minutes }) => world.pass(minutes * MINUTE),
  },
  /** Just long enough for a call's next attempt, where any other wait would often outlast its provider's key. */
  'wait for a timer': {
    weight: 2,
    draw: ({ temporal }) => temporal.nextTimer < clock.now + HOUR && {},
    make: (world) =>
      world.temporal.nextTimer < Infinity && world.pass(Math.max(world.temporal.nextTimer - clock.now, 0)),
  },

  // The bank and the ERP.
  land: {
    weight: 3,
    draw: ({ provider, features }, random) =>
      oneOf(
        random,
        provider.sends.filter((send) => provider.mayLand(send) || (features.lies && send.travelling)),
        ({ label }) => ({ send: label }),
      ),
    make(world, { send }) {
      const found = named(world.provider.sends, 'label', send);
      if (!found?.travelling || !(world.provider.mayLand(found) || world.features.lies)) return false;
      if (!world.provider.mayLand(found)) world.lies.add(found.key);
      world.provider.land(found);
    },
  },
  /** The handler of a slow send returns, however late. */
  answer: {
    weight: 2,
    draw: (world, random) => oneOf(random, hangingSends(world), ({ label }) => ({ send: label })),
    async make(world, { send }) {
      const found = named(hangingSends(world), 'label', send);
      if (!found) return false;
      const { process, answer } = found;
      found.answer = undefined;
      if (world.provider.paymentOf(found.key)) found.succeededOn = effectNamed(world, found.key)?.state;
      if (!process.hanging.delete(found)) return process.linger(answer);
      return world.advance(process, Infinity, answer);
    },
  },
  return: {
    weight: 1,
    draw: ({ features, provider }, random) =>
      features.returns && oneOf(random, provider.payments, ({ key }) => ({ effect: short(key) })),
    make({ provider }, { effect }) {
      const payment = provider.payments.findLast(({ key }) => key.startsWith(effect));
      // The bank forgets a key some time after a return, so a send on its way could pay anew.
      if (
        !payment ||
        payment.returned ||
        provider.sends.some((send) => send.key === payment.key && provider.mayLand(send))
      )
        return false;
      payment.returned = true;
    },
  },
  change: {
    weight: 1.5,
    draw({ features, provider }, random) {
      const invoice = random.pick(['A', 'A', 'B', 'C', 'D']);
      const changes = [
        features.changes && { cents: random.pick([60_00, 100_00, 240_00]) },
        features.changes && { account: random.pick(ACCOUNTS.flat()) },
        features.changes && features.dueDates && { dueAt: clock.now + random.pick([0, HOUR, DAY]) },
        features.spellings && { name: random.pick(SPELLINGS[provider.erp[invoice].vendor]) },
      ];
      return oneOf(random, changes.filter(Boolean), (set) => ({ invoice, set }));
    },
    make({ provider }, { invoice, set }) {
      Object.assign(provider.erp[invoice], set);
    },
  },

  // People.
  decide: {
    weight: 10,
    draw(world, random) {
      return oneOf(random, liveRequests(world), (request) => {
        const verdict = verdictOn(world, random, request);
        const needsCfo = request.body.policy.approve?.some(({ role }) => role === 'cfo');
        const by = random.weighted({ first: 4, second: 3, third: 1, [REQUESTER]: 0.5, cfo: needsCfo ? 4 : 0.2 });
        return verdict && { request: request.id, verdict, by, ...touchOf(random), ...awayOf(world, random) };
      });
    },
    async make(world, { request, verdict, by, touch }) {
      const found = named(world.rows.requests, 'id', request);
      if (!found) return false;
      const { body } = found;
      const set = verdict === 'edit' ? { percent: body.args?.percent === 50 ? 10 : 50 } : undefined;
      const jws = await signAs({ by, touch }, decisionOn(body, { verdict, set }));
      (isFaulty(touch) ? world.dropouts : world.decisions).push(decisionOf(world, found, { jws, verdict, by }));
      await world.perform('sendDecisions', { decisions: [jws] });
    },
  },
  /** One signature over many requests. An entry that is `changed` has the digest of another body. */
  'decide many': {
    weight: 4,
    draw(world, random) {
      const entries = liveRequests(world).flatMap((request) => {
        const verdict = request.body.tenant === 'acme' && random.chance(0.8) && verdictOn(world, random, request);
        return verdict ? { request: request.id, verdict, ...(random.chance(0.1) && { changed: true }) } : [];
      });
      const by = random.weighted({ first: 4, second: 3, third: 1, [REQUESTER]: 0.5, cfo: 1 });
      return entries.length > 0 && { entries, by, ...touchOf(random), ...awayOf(world, random) };
    },
    async make(world, { entries: wanted, by, touch }) {
      const listed = wanted
        .map((entry) => ({ ...named(world.rows.requests, 'id', entry.request), ...entry }))
        .filter(({ body }) => body?.tenant === 'acme');
      if (listed.length === 0) return false;
      const entries = listed.map(({ body, verdict, changed }) =>
        entryOn(changed ? { ...body, payee: 'Another' } : body, verdict),
      );
      const jws = await signAs({ by, touch }, decisionOnList('acme', entries));
      for (const { verdict, changed, ...request } of listed) {
        const { warnings, kind } = request.body;
        const alone = verdict !== 'reject' && (warnings || verdict === 'edit' || ['mandate', 'release'].includes(kind));
        // The checker is not told of these as signatures, so whatever stands on one is a finding.
        (changed || alone || isFaulty(touch) ? world.dropouts : world.decisions).push(
          decisionOf(world, request, { jws, verdict, by }),
        );
      }
      // Whether any other verdict is true depends on when it is given.
      if (entries.every(({ verdict }) => verdict === 'approve' || verdict === 'reject'))
        world.lists.push({ decision: jws, entries });
      const sent = await world.perform('sendDecisionList', { decision: jws, entries });
      if (sent) await world.perform('getDecisionList', { id: sent.id });
    },
  },
  /** Signs in, tries the same nonce again, reads the inbox and signs out. */
  'visit the inbox': {
    weight: 1,
    draw: (_, random) => ({ by: random.pick(Object.keys(PEOPLE)) }),
    async make(world, { by }) {
      const signed = await signWithPasskey(
        'signIn',
        await world.perform('beginSignIn', {}),
        PEOPLE[by].passkey.touch(),
      );
      const [signIn, again] = [await world.perform('signIn', { signed }), await world.perform('signIn', { signed })];
      const standing = () => world.command((link) => standingOfSignIn(world.contextOver(link), signIn.token, 'acme'));
      const caller = signIn && (await standing());
      const inbox = caller && (await world.perform('getInbox', {}, caller));
      const fates = caller && (await world.perform('listSigned', {}, caller));
      if (caller) await world.perform('listOwnTenants', {}, caller);
      if (caller) await world.perform('signOut', {}, caller);
      checkInbox(world, by, { inbox, fates, again: again ?? (caller && (await standing())) });
    },
  },
  'replay a list': {
    weight: 0.7,
    draw: ({ lists }, random) => oneOf(random, [...lists.keys()], (list) => ({ list })),
    make: (world, { list }) => (world.lists[list] ? world.perform('sendDecisionList', world.lists[list]) : false),
  },
  'ask for a mandate': {
    weight: 4,
    draw: (world, random) =>
      world.features.mandates &&
      (world.counts.mandate ?? 0) < (world.log.length < 100 ? 2 : 4) && {
        id: `m${world.count('mandate')}`,
        accounts: random.pick([[ACCOUNTS[0][1]], [ACCOUNTS[0][0], ACCOUNTS[2][0]]]),
        each: random.pick(['100.00', '220.00', '220.00']),
        limits: [{ max: random.pick(['200.00', '300.00']), per: random.pick(['6h', '3d']) }],
        hours: random.pick([3, 48, 2000]),
      },
    make(world, { id, accounts, each, limits, hours }) {
      const caller = { tenant: 'acme', subject: 'third' };
      const token = JSON.stringify({ ...caller, scopes: [], grantedAt: clock.now });
      const until = new Date(clock.now + hours * HOUR).toISOString();
      const bounds = { tool: 'pay', requesters: [REQUESTER], accounts, currency: 'EUR', each, limits, until };
      return world.perform('createMandate', { id, ...bounds }, { ...caller, token });
    },
  },
  'end a mandate': {
    weight: 0.5,
    draw: ({ rows }, random) =>
      oneOf(
        random,
        rows.requests.filter(({ kind }) => kind === 'mandate'),
        ({ body }) => ({ task: body.taskId }),
      ),
    async make(world, { task }) {
      const ended = await world.perform('endMandate', { ...about(task), reason: 'We have moved.' });
      if (ended?.granted) world.endings.push({ id: task, at: ++world.tick });
    },
  },
  exposure: {
    weight: 2,
    draw: () => ({}),
    async make(world) {
      const { exposure } = await world.perform('getExposure', { tenant: 'acme' });
      world.exposures.push({ exposure, tick: ++world.tick, at: clock.now, rows: world.rows, terms: world.terms });
    },
  },
  freeze: {
    weight: 0.8,
    draw: ({ features, freezes }, random) =>
      features.freezes &&
      freezes.length < 3 && {
        reason: `freeze ${freezes.length + 1}`,
        tenant: random.pick([null, 'acme']),
        tool: random.pick([null, null, 'p*']),
      },
    async make(world, { reason, tenant, tool }) {
      await world.perform('freeze', { reason, tenant: tenant ?? undefined, tool: tool ?? undefined });
      world.freezes.push({ reason, tenant, tool, from: ++world.tick, until: Infinity });
    },
  },
  unfreeze: {
    weight: 1.5,
    draw: ({ rows }, random) => oneOf(random, rows.freezes, ({ reason }) => ({ reason })),
    async make(world, { reason }) {
      const found = named(world.rows.freezes, 'reason', reason);
      if (!found) return false;
      const { unfreezing } = (await world.perform('getUnfreezing', { id: found.id })) ?? {};
      const decision = unfreezing && (await signDecision(unfreezing, { verdict: 'approve' }, PEOPLE.second.key));
      const lifted = decision && (await world.perform('unfreeze', { id: found.id, decision }));
      const own = named(world.freezes, 'reason', reason);
      if (lifted && own) own.until = Math.min(own.until, ++world.tick);
    },
  },
  cancel: stopping('row', (world, task) => world.perform('cancelTask', about(task))),
  'cancel in Temporal': stopping(
    'Temporal',
    inTemporal((temporal, workflow) => temporal.cancel(workflow)),
  ),
  terminate: stopping(
    'Temporal',
    inTemporal((temporal, workflow) => temporal.close(workflow, 'TERMINATED')),
  ),
  revoke: {
    weight: 0.2,
    draw: ({ features }) => features.stops && {},
    async make(world) {
      await world.perform('revoke', { tenant: 'acme', subject: REQUESTER });
      const earlier = world.stops.length;
      noteStops(
        world,
        'row',
        // Somebody else asks for the mandates.
        tasksOf(world).filter((taskId) => taskId.startsWith('acme/') && !taskId.startsWith('acme/m')),
      );
      for (const stop of world.stops.slice(earlier)) stop.revocation = true;
    },
  },
  /** A reset begins a workflow again, and so does continuing as new. */
  renew: {
    weight: 0.5,
    draw: ({ features, temporal }, random) =>
      features.crashes &&
      oneOf(random, temporal.running, ({ name }) => ({ workflow: name, reset: random.chance(0.5) })),
    make({ temporal }, { workflow, reset }) {
      const found = named(temporal.running, 'name', workflow);
      if (!found) return false;
      found.info.continueAsNewSuggested = true;
      if (!reset) return temporal.tell(found, () => {});
      temporal.close(found, 'TERMINATED');
      temporal.restart(found, found.args);
    },
  },
  release: {
    weight: 1,
    draw: ({ features, rows, provider }, random) =>
      oneOf(
        random,
        rows.effects.filter(
          ({ key, state }) => state === 'applied' && (features.lies || provider.paymentOf(key)?.returned),
        ),
        ({ key }) => ({ effect: short(key) }),
      ),
    make(world, { effect }) {
      const found = effectNamed(world, effect);
      if (!found) return false;
      return world.perform('releaseEffect', { key: found.key, reason: 'It came back.' }, { subject: 'third' });
    },
  },
  undo: {
    weight: 2,
    draw: ({ features, rows }, random) =>
      features.undo !== 'none' && oneOf(random, [...rows.effects, ...rows.splits], ({ taskId }) => ({ task: taskId })),
    async make(world, { task }) {
      const running = named(world.rows.tasks, 'id', task)?.state === 'running';
      const undo = await world.perform('undoTask', { ...about(task), reason: 'The wrong run.' }, { subject: 'third' });
      if (undo && running) world.stops.push({ how: 'row', taskId: task, at: ++world.tick });
    },
  },
  check: {
    weight: 0.7,
    draw: ({ features, rows }, random) =>
      features.settlement !== 'none' && oneOf(random, rows.effects, ({ key }) => ({ effect: short(key) })),
    make(world, { effect }) {
      const found = effectNamed(world, effect);
      return found ? world.perform('checkEffect', { key: found.key }) : false;
    },
  },
  prune: {
    weight: 0.1,
    draw: () => ({}),
    make(world) {
      world.count('prune');
      return world.command(({ sql }) => prune(sql, HOUR));
    },
  },

  // The loss of the database.
  'back up': {
    weight: 3,
    draw: (world, random) =>
      world.features.restores &&
      !world.behind &&
      random.chance((doubtsOf(world).length > 0 ? 1 : 0.5) * (world.backedUpAt ? 0.07 : 1)) &&
      {},
    make(world) {
      if (world.behind) return false;
      world.backedUpAt = ++world.tick;
      return world.ledger.backUp();
    },
  },
  /** Workers empty the outbox far more often than they do any other chore. */
  'witness the stops': {
    weight: 15,
    draw: (world, random) =>
      world.features.restores &&
      world.committedStops.some(([{ witnessedAt, lostAt }]) => !witnessedAt && !lostAt) &&
      wayOf(world, random),
    make: (world, { steps }) => MOVES.chore.make(world, { chore: 'outbox', steps }),
  },
  /** As the runbook has it: the workers stop, and `recover` runs before they start again. */
  restore: {
    weight: 0.5,
    draw: drawLoss,
    async make(world) {
      if (!world.backedUpAt) return false;
      for (const process of world.processes) world.kill(process);
      await goBack(world);
      await runRecover(world, true);
      await world.deploy(world.terms);
    },
  },
  /** To a replica that lagged. Nobody is told, and every process goes on from where it is. */
  'fail over': {
    weight: 0.7,
    draw: drawLoss,
    make(world) {
      return world.backedUpAt ? goBack(world) : false;
    },
  },
  /** While the workers run. If they have not frozen, the operator has heard of the failover in some other way. */
  recover: {
    weight: 1,
    draw: ({ behind, rows }) => (behind || rows.freezes.some(({ unrecovered }) => unrecovered)) && {},
    make(world) {
      const noticed = world.rows.freezes.some(({ unrecovered }) => unrecovered);
      return world.behind || noticed ? runRecover(world, !noticed) : false;
    },
  },
  /** The witness's run is full, so the next signal begins another. */
  'fill the witness': {
    weight: 0.7,
    draw: ({ features }) => features.restores && {},
    make({ temporal }) {
      const run = temporal.witnessRun('witness:simulator');
      if (!run) return false;
      run.historyLength += 2000;
    },
  },
};
