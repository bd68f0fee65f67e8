// A world of workers that stall and crash, a bank that is late, and people who change their minds. The engine is the
// real one: each of its handlers stops until a move lets it go on. Time is in minutes, and passes only by `wait`.
import { AsyncLocalStorage } from 'node:async_hooks';
import { outcome, z } from 'countersign';
import { expect } from 'vitest';
import { requestRelease } from '../../engine/requests/release.js';
import { freezesInForce, insertFreeze, markLifted } from '../../store/freezes.js';
import { payTool, second } from './workbench.js';

// The half keeps real seconds from tipping a comparison.
const [TIMEOUT, SETTLE, KEY_WINDOW] = [10.5, 20, 100];
const QUIET = TIMEOUT + SETTLE;
const SUM = 1250;

const current = new AsyncLocalStorage();

/** Stops a handler, and leaves it among the world's `stopped` for a move to answer. */
function stopIn(kind, { idempotencyKey: key }, more) {
  const { world, dispatch } = current.getStore();
  if (world.over) return Promise.reject(new Error('The world has ended.'));
  return new Promise((resolve, reject) => {
    world.stopped.push({ kind, key, at: world.now, dispatch, resolve, reject, ...more });
    dispatch.rest();
  });
}

/** Runs a dispatch until it ends, or stops in a handler again. */
function advance(dispatch, nudge) {
  return new Promise((resolve, reject) => {
    Object.assign(dispatch, { rest: resolve, fail: reject });
    nudge();
  });
}

function answer(world, stop, value) {
  world.stopped.splice(world.stopped.indexOf(stop), 1);
  return advance(stop.dispatch, () => (value instanceof Error ? stop.reject(value) : stop.resolve(value)));
}

/** Two versions of one tool, which read the same number as cents and as euros. */
export function deployBoth(workbench, mode) {
  const keyed = mode === 'resend' || mode === 'both';
  const lookup = (_, ctx) => stopIn('lookup', ctx, { found: isPaid(current.getStore().world, ctx.idempotencyKey) });
  const recovery = {
    settle: `${SETTLE}m`,
    ...(keyed && { resendWithin: `${KEY_WINDOW}m` }),
    ...((mode === 'lookup' || mode === 'both') && { lookup }),
  };
  const version = (factor, sum) =>
    payTool([], {
      input: z.object({ id: z.string(), sum }),
      timeout: `${TIMEOUT}m`,
      recovery,
      breaker: false,
      amount: (args) => ({ minor: args.sum * factor, currency: 'EUR' }),
      preview: (_, ctx) => stopIn('preview', ctx),
      run(args, ctx) {
        const { world } = current.getStore();
        const send = { key: ctx.idempotencyKey, cents: args.sum * factor, keyed, at: world.now, stage: 'claimed' };
        // What people had said by the time of the claim.
        world.sends.push(Object.assign(send, { frozen: world.frozen, said: structuredClone(world.said[send.key]) }));
        return stopIn('run', ctx, { send });
      },
    });
  return Promise.all(
    [version(1, z.int()), version(100, z.number())].map((tool) => workbench.deploy({ tools: [tool] })),
  );
}

/** Three tasks of a tenant, which all want to pay one invoice. */
export async function openWorld(workbench, workers, seen) {
  const tenant = workbench.newTenant();
  const calls = await Promise.all([1, 2, 3].map(() => workers[0].propose({ id: 'A', sum: SUM }, { tenant })));
  const said = Object.fromEntries(calls.map(({ key }) => [key, {}]));
  const world = {
    ...workbench,
    workers,
    worker: workers[0],
    tenant,
    calls,
    said,
    seen,
    now: 0,
    releases: 0,
    freezes: 0,
    deploys: 0,
  };
  return Object.assign(world, {
    stopped: [],
    sends: [],
    payments: [],
    running: [],
    requests: [],
    effects: [],
    frozen: false,
  });
}

export async function closeWorld(world) {
  world.over = true;
  for (const { reject } of world.stopped) reject(new Error('The world has ended.'));
  await Promise.all(world.running);
}

const isPaid = ({ payments }, key) => payments.some((payment) => payment.key === key);
const canLand = ({ now }, { stage, at }) =>
  (stage === 'claimed' && now < at + TIMEOUT) || (stage === 'travelling' && now < at + QUIET);
const stoppedIn = (kind) => (world) => world.stopped.filter((stop) => stop.kind === kind);
const open = (kind) => (world) => world.requests.filter((request) => request.kind === kind && !request.outcome);

function commit({ payments, now }, { key, keyed }) {
  const known = keyed && payments.some((payment) => payment.key === key && now < payment.at + KEY_WINDOW);
  if (!known) payments.push({ key, at: now });
}

function dispatchOn(world, call) {
  const dispatch = {};
  return advance(dispatch, () => {
    const running = current.run({ world, dispatch }, () => world.worker.run(call));
    world.running.push(
      running.then(
        () => dispatch.rest(),
        (error) => dispatch.fail(error),
      ),
    );
  });
}

/** Each move names what it can be made on, and makes it on one of those. */
export const MOVES = {
  /** On a call that is being sent, this is another worker that gives the sender up for lost. It may only be slow. */
  dispatch: {
    weight: 5,
    on: ({ calls, finished = [] }) => calls.filter(({ key }) => !finished.includes(key)),
    make: dispatchOn,
  },
  /** All that have previewed race to the gate. */
  gate: {
    weight: 5,
    on: stoppedIn('preview'),
    make: (world) => Promise.all(stoppedIn('preview')(world).map((stop) => answer(world, stop, {}))),
  },
  approve: {
    weight: 4,
    on: open('approval'),
    async make(world, { topic, body }) {
      if (!(await world.worker.sign(body)).counted) return;
      const cents = Number(body.amount.value) * 100;
      world.said[topic] = { cents, releases: world.releasesAt[body.id] };
    },
  },
  reject: {
    on: ({ requests }) => requests.filter(({ kind, outcome }) => kind === 'approval' && outcome === 'approve'),
    async make(world, { topic, body }) {
      const { counted } = await world.worker.sign(body, 'reject', { by: second });
      const isLatest =
        world.requests.findLast((each) => each.topic === topic && each.kind === 'approval').id === body.id;
      if (isLatest && !world.sends.some(({ key }) => key === topic) && !world.finished.includes(topic))
        expect(counted, 'a rejection before the claim').toBe(true);
      if (!counted) return;
      world.said[topic].rejected = true;
      world.seen.add('a late rejection');
    },
  },
  send: {
    weight: 3,
    on: (world) => world.sends.filter((send) => send.stage === 'claimed' && canLand(world, send)),
    ways: ['paid', 'paid', 'paid', 'answer lost', 'delayed', 'delayed', 'failed', 'rate limited'],
    make(world, send, way) {
      if (way === 'paid' || way === 'answer lost') commit(world, send);
      send.stage = way === 'delayed' ? 'travelling' : 'over';
      const definite = { paid: outcome.ok(), failed: outcome.failed('No.'), 'rate limited': outcome.rateLimited() };
      send.reply = definite[way] ?? new Error('504');
    },
  },
  lateCommit: {
    on: (world) => world.sends.filter((send) => send.stage === 'travelling' && canLand(world, send)),
    make(world, send) {
      commit(world, send);
      send.stage = 'over';
    },
  },
  /** However late. */
  report: {
    weight: 3,
    on: (world) => stoppedIn('run')(world).filter(({ send }) => send.reply),
    make: (world, stop) => answer(world, stop, stop.send.reply),
  },
  /** What the bank said when it was asked, which may have changed since. */
  lookup: {
    weight: 2,
    on: stoppedIn('lookup'),
    make: (world, stop) => answer(world, stop, stop.found ? outcome.ok() : outcome.notApplied()),
  },
  /** A person tells the truth about the statement as it is now, which may be too early. */
  resolve: {
    weight: 2,
    on: open('unknown_outcome'),
    ways: ['not_applied', 'retry'],
    make: (world, { topic, body }, way) => world.worker.sign(body, isPaid(world, topic) ? 'applied' : way),
  },
  /** The money comes back, once nothing more can land, and people sign for that. */
  release: {
    weight: 8,
    on: (world) =>
      world.effects.filter(
        ({ key, state }) =>
          state === 'applied' && !world.sends.some((send) => send.key === key && canLand(world, send)),
      ),
    async make(world, { taskId, key }) {
      await requestRelease(world.database, taskId, key, 'It came back.');
      expect(await world.worker.sign({ key })).toMatchObject({ counted: true });
      world.payments.find((payment) => payment.key === key).returned = true;
      world.releases++;
    },
  },
  /** Dispatches that have begun stay with the version that they began on. */
  deploy: {
    on: ({ workers, worker, deploys }) => (deploys > 3 ? [] : workers.filter((other) => other !== worker)),
    make(world, worker) {
      world.worker = worker;
      world.deploys++;
      if (world.effects.some(({ state }) => state === 'unknown')) world.seen.add('a deploy during a doubt');
    },
  },
  freeze: {
    on: (world) => (world.frozen || world.freezes > 1 ? [] : [world]),
    async make(world) {
      await insertFreeze(world.database, { tenant: world.tenant, tool: null, reason: 'Why not.', setBy: 'test' });
      world.frozen = true;
      world.freezes++;
    },
  },
  unfreeze: {
    on: (world) => (world.frozen ? [world] : []),
    async make(world) {
      for (const freeze of await freezesInForce(world.sql))
        await markLifted(world.database, freeze, { subject: 'test' });
      world.frozen = false;
    },
  },
  wait: {
    weight: 2,
    on: ({ sends }) => sends,
    ways: [5, 15, 35, 55],
    make(world, _, minutes) {
      world.now += minutes;
      return world.pass(`${minutes} min`);
    },
  },
};

/** The three promises, and that what the rows say about the bank is true. */
export async function expectSound(world) {
  const { sql, calls, sends, payments, seen } = world;
  const keys = calls.map(({ key }) => key);
  const [rows] = await sql`
    select array(select to_json(r) from (select id, topic, kind, outcome, body from requests where topic = any(${keys}) order by number) r) as requests,
      array(select json_build_object('key', key, 'taskId', task_id, 'state', state) from effects where key = any(${keys})) as effects,
      array(select key from calls where key = any(${keys}) and status is not null) as finished,
      array(select key from calls where key = any(${keys}) and status <> 'ok' and not exists (
        select from events where task_id = calls.task_id and details ->> 'type' = 'effect.not_done')) as silent`;
  const inOrder = (field) => (a, b) => keys.indexOf(a[field]) - keys.indexOf(b[field]);
  Object.assign(world, rows, {
    requests: rows.requests.sort(inOrder('topic')),
    effects: rows.effects.sort(inOrder('key')),
  });
  world.releasesAt = {
    ...Object.fromEntries(rows.requests.map(({ id }) => [id, world.releases])),
    ...world.releasesAt,
  };

  expect(payments.filter(({ returned }) => !returned).length, 'payments of the invoice').toBeLessThanOrEqual(1);
  for (const send of sends.filter(({ checked }) => !checked)) {
    send.checked = true;
    expect(send.frozen, 'sent under a freeze').toBe(false);
    expect(send.said, 'what was signed, since the last release').toEqual({
      cents: send.cents,
      releases: world.releases,
    });
    if (world.releases > 0) seen.add('a payment after a release');
    if (sends.filter(({ key }) => key === send.key).length > 1) seen.add('a second send');
  }
  expect(rows.silent, 'calls that ended unpaid without a word').toEqual([]);
  for (const { key, state } of world.effects) {
    const mayBePaid = isPaid(world, key) || sends.some((send) => send.key === key && canLand(world, send));
    if (state === 'applied') expect(isPaid(world, key), 'an applied effect was paid').toBe(true);
    if (state === 'not_applied') expect(mayBePaid, 'a freed effect was or may yet be paid').toBe(false);
  }
}
