// Callers start tasks and runs, and read what became of them.

import { keyIdOf } from '../../../auth/approver-keys.js';
import { about } from '../../../client/calls.js';
import { checkAnswer, checkFetched, checkJoin } from '../checker/answers.js';
import { clock } from '../clock.js';
import { PEOPLE, REQUESTER } from '../config.js';
import { awayOf, oneOf, tasksOf } from './targets.js';

const MOST_TASKS = 9;
const MOST_RUNS = 5;
const MOST_PARENTS = 3;

export function callOf({ features, provider }, random) {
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

/** Most tasks wait for a mandate, or few would be paid under one. */
function awaitsMandate({ features, log, rows }, random) {
  const granted = rows.requests.some(({ kind, outcome }) => kind === 'mandate' && outcome === 'approve');
  return features.mandates && log.length < 100 && !granted && random.chance(0.97);
}

export function callerOf(tenant) {
  const caller = { tenant, subject: REQUESTER };
  return { ...caller, token: JSON.stringify({ ...caller, scopes: [], grantedAt: clock.now }) };
}

export const CALLERS = {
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
};
