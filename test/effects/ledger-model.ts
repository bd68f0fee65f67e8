// A model of the ledger, in a world of workers that crash and a bank that is late. Each move is made in the model and
// in PostgreSQL. Time is in minutes, and passes only by `wait`; the half keeps real seconds from tipping a comparison.
import { expect } from 'vitest';
import { planRecovery } from '../../engine/calls/recovery-plan.js';
import { loadCallRows } from '../../store/call-rows.js';
import * as ledger from '../../store/ledger.js';
import { withTask } from '../../store/tasks.js';

const MINUTE = 60_000;
const [TIMEOUT, SETTLE, KEY_WINDOW] = [10.5, 20, 100];
const QUIET = TIMEOUT + SETTLE;
const PAID = { status: 'ok', data: null };

const holds = ({ state }) => ['in_flight', 'unknown', 'applied'].includes(state);

/** Three tasks of a tenant, which all want to pay one invoice. A task's one call has the task's ID as its key. */
export async function openWorld(database, tenant, mode) {
  const calls = [1, 2, 3].map((number) => ({ key: `${tenant}/${number}`, state: null, fence: 0, inDoubt: false }));
  await database.sql`
    with made as (
      insert into tasks (id, tenant, subject, scopes, granted_at, agent, goal, input, fingerprint)
      select unnest(${calls.map(({ key }) => key)}::text[]), ${tenant}, '', '[]', now(), '', '""', 'null', '' returning id
    )
    insert into calls (key, task_id, step, position, tool, label, mutating, dispatched, looping, args_hash)
    select id, id, 1, 1, 'pay', '', true, true, false, '' from made`;
  const keyed = mode === 'resend' || mode === 'both';
  const looksUp = mode === 'lookup' || mode === 'both';
  const terms = { resendWithinMs: keyed ? KEY_WINDOW * MINUTE : 0, lookup: looksUp };
  return { database, tenant, keyed, looksUp, terms, calls, now: 0, attempts: [], readings: [], payments: [] };
}

const write = ({ database }, { key }, change) => withTask(database, key, change);
const isPaid = ({ payments }, { key }) => payments.some((payment) => payment.key === key);
const canLand = ({ now }, { stage, claimedAt }) =>
  (stage === 'claimed' && now < claimedAt + TIMEOUT) || (stage === 'travelling' && now < claimedAt + QUIET);

function begin(world, call, inDoubt) {
  Object.assign(call, { state: 'in_flight', fence: call.fence + 1, inDoubt, quietAt: world.now + QUIET });
  world.attempts.push({ call, key: call.key, fence: call.fence, claimedAt: world.now, stage: 'claimed' });
}

function commit({ payments, keyed, now }, { key }) {
  const known = keyed && payments.some((payment) => payment.key === key && now < payment.at + KEY_WINDOW);
  if (!known) payments.push({ key, at: now });
}

async function applied(world, call, fence, source) {
  await write(world, call, (locked) => ledger.recordApplied(locked, { key: call.key, fence }, source, PAID));
  Object.assign(call, { state: 'applied', settled: true });
}

async function failed(world, call, fence, failure) {
  await write(world, call, (locked) => ledger.recordFailure(locked, { key: call.key, fence }, failure, ''));
  if (call.state !== 'in_flight' || call.fence !== fence) return;
  call.inDoubt ||= failure === 'unknown';
  call.state = call.inDoubt ? 'unknown' : 'not_applied';
}

async function notApplied(world, call, fence, source) {
  await write(world, call, (locked) => ledger.recordNotApplied(locked, { key: call.key, fence }, source, ''));
  if (call.state !== 'unknown' || call.fence !== fence || world.now < call.quietAt) return;
  Object.assign(call, { state: 'not_applied', inDoubt: false, settled: true });
}

async function resend(world, call, fence, how, minutesLeft = Infinity) {
  const until = minutesLeft === Infinity ? undefined : new Date(Date.now() + minutesLeft * MINUTE);
  await write(world, call, (locked) =>
    ledger.claimResend(locked, { key: call.key, fence }, { ...how, until }, world.terms),
  );
  if (call.state === 'unknown' && call.fence === fence && minutesLeft > 0)
    begin(world, call, how.absentBy !== 'lookup');
}

/** Each move names what it can be made on, and makes it on one of those. */
export const MOVES = {
  /** Two tasks race for the business key. */
  claim: {
    on: ({ calls }) => calls,
    async make(world, first) {
      const rivals = world.calls.filter((call) => call !== first);
      const won = await Promise.all(
        rivals.map(({ key }) =>
          write(world, { key }, async (locked) => {
            const intent = { key, tool: 'pay', businessKey: 'invoice', args: {}, argsHash: '', preview: null };
            if (await ledger.findHolder(locked, intent.businessKey)) return undefined;
            return ledger.claim(locked, { ...intent, terms: world.terms }, QUIET * MINUTE);
          }),
        ),
      );
      const winners = rivals.filter((_, index) => won[index]);
      const free = !world.calls.some(holds) && rivals.some(({ settled }) => !settled);
      expect(winners.map(({ settled }) => Boolean(settled))).toEqual(free ? [false] : []);
      for (const winner of winners) begin(world, winner, false);
    },
  },
  send: {
    on: (world) => world.attempts.filter((attempt) => attempt.stage === 'claimed' && canLand(world, attempt)),
    ways: ['paid', 'answer lost', 'delayed', 'delayed', 'failed', 'rate_limited', 'rate_limited'],
    make(world, attempt, way) {
      if (way === 'paid' || way === 'answer lost') commit(world, attempt);
      attempt.stage = way === 'delayed' ? 'travelling' : 'over';
      attempt.reply = way === 'delayed' || way === 'answer lost' ? 'unknown' : way;
    },
  },
  lateCommit: {
    on: (world) => world.attempts.filter((attempt) => attempt.stage === 'travelling' && canLand(world, attempt)),
    make(world, attempt) {
      commit(world, attempt);
      attempt.stage = 'over';
    },
  },
  /** However late, and again if the worker never heard that its write had committed. */
  report: {
    on: ({ attempts }) => attempts.filter(({ reply }) => reply),
    make: (world, { call, fence, reply }) =>
      reply === 'paid' ? applied(world, call, fence, 'send') : failed(world, call, fence, reply),
  },
  /** Another worker gives the attempt up for lost. Its own worker may only be slow, and still send and report. */
  crash: {
    on: ({ attempts }) => attempts,
    make: (world, { call, fence }) => failed(world, call, fence, 'unknown'),
  },
  /** A worker reads the rows and asks the bank. It acts on that in a later move, when both may have changed. */
  lookup: {
    on: ({ calls }) => calls.filter(({ state }) => state === 'unknown'),
    async make(world, call) {
      const rows = await loadCallRows(world.database.sql, call.key, call.key);
      const finding = isPaid(world, call) ? 'found' : 'absent';
      world.readings.push({ call, rows, finding: world.looksUp ? finding : undefined, at: world.now });
    },
  },
  recover: {
    on: ({ readings }) => readings,
    async make(world, { call, rows: { effect, now }, finding, at }) {
      if (finding === 'found') return applied(world, call, effect.fence, 'lookup');
      const tool = { timeoutMs: TIMEOUT * MINUTE, settleMs: SETTLE * MINUTE, pollForMs: Infinity };
      const plan = planRecovery({ effect, tool, terms: world.terms, finding, now, stopped: false });
      if (plan.next === 'not_applied') await notApplied(world, call, effect.fence, 'lookup');
      if (plan.next !== 'resend') return;
      const minutesLeft = ((plan.resend.until ?? Infinity) - now) / MINUTE - (world.now - at);
      await resend(world, call, effect.fence, plan.resend, minutesLeft);
    },
  },
  /** A person tells the truth about the statement as it is now, which may be too early. */
  resolve: {
    on: ({ attempts }) => attempts.filter(({ call }) => call.state === 'unknown'),
    ways: ['not_applied', 'retry'],
    async make(world, { call, fence }, way) {
      if (isPaid(world, call)) await applied(world, call, fence, 'person');
      else if (way === 'not_applied') await notApplied(world, call, fence, 'person');
      // It is the judge of signatures, and not the ledger, that refuses an early retry.
      else if (world.now > call.quietAt)
        await resend(world, call, fence, { quietInMs: QUIET * MINUTE, absentBy: 'person' });
    },
  },
  wait: {
    on: ({ calls }) => calls.filter(holds),
    ways: [5, 15, 35, 55],
    async make(world, _, minutes) {
      world.now += minutes;
      await world.database.sql`
        update effects set first_sent_at = first_sent_at - passed, sent_at = sent_at - passed, quiet_at = quiet_at - passed
        from make_interval(mins => ${minutes}) as passed where tenant = ${world.tenant}`;
    },
  },
};

/** The rows are what the model says, and what they say about the bank is true. */
export async function expectSound(world) {
  const { database, tenant, calls, attempts, payments } = world;
  const rows =
    await database.sql`select key, state, fence, in_doubt from effects where tenant = ${tenant} order by key`;
  const claimed = calls.filter(({ state }) => state);
  expect(rows).toEqual(claimed.map(({ key, state, fence, inDoubt }) => ({ key, state, fence, inDoubt })));
  expect(payments.length, 'payments of the invoice').toBeLessThanOrEqual(1);
  for (const call of claimed) {
    const mayBePaid = isPaid(world, call) || attempts.some((each) => each.call === call && canLand(world, each));
    if (call.state === 'applied') expect(isPaid(world, call), 'an applied effect was paid').toBe(true);
    if (call.state === 'not_applied') expect(mayBePaid, 'a freed effect was or may yet be paid').toBe(false);
  }
}
