// Operators stop money, and take it back.

import { signDecision } from '../../../auth/decision.js';
import { about } from '../../../client/calls.js';
import { prune } from '../../../store/pruning.js';
import { HOUR } from '../clock.js';
import { PEOPLE, REQUESTER } from '../config.js';
import { noteHalt } from './schedules.js';
import { awayOf, doubtsOf, effectNamed, named, oneOf, parentsOf, short, tasksOf } from './targets.js';

/** `late`: the task had ended, so the stop changed nothing, and binds no line that is taken up again or restored. */
function noteStops(world, how, taskIds, isCancelled = false) {
  const at = ++world.tick;
  function isLate(id) {
    const { state = 'running', stop, code } = named(world.rows.tasks, 'id', id) ?? {};
    const mayGoOn = doubtsOf(world).some(({ taskId }) => taskId === id) || (isCancelled && code === 'expired');
    return state !== 'running' && (stop !== null || !mayGoOn);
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
    noteStops(world, how, Array.isArray(stopped) ? stopped : [task], how === 'row');
  },
});

export const OPERATORS = {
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
      noteHalt(world);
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
};
