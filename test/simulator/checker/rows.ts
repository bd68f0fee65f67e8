// Holds the ledger's rows against the bank's books.

import { must } from '../finding.js';
import { alike, counted, describe, effectOf, exactly, hasEvent, inDoubt, isLiedAbout, reaches } from './terms.js';

/** What the ledger, or `status`, says of one call. */
export function checkState(world, key, state) {
  const { paymentOf, sends, mayLand } = world.provider;
  if (isLiedAbout(world, key)) return;
  const payment = paymentOf(key);
  if (state === 'applied') must(payment, 'applied in the ledger and not at the bank', key);
  else if (state === 'released') {
    const refund = world.provider.payments.find(({ undoes }) => undoes === key);
    const isBack =
      payment?.returned ||
      refund?.cents === payment?.cents ||
      world.rows.effects.some((each) => each.undoes === key && isLiedAbout(world, each.key));
    must(isBack, 'released though its money has not come back', key);
  } else if (!inDoubt(state)) {
    const mayBePaid = payment || sends.some((send) => send.key === key && mayLand(send));
    must(!mayBePaid, 'free in the ledger, and paid or on its way', `${key} is ${state}`);
  }
}

/** When the ledger can see that it is wrong, it must say so. */
export function checkContradictions(world) {
  const { sends } = world.provider;
  const applied = sends.filter(
    ({ key, terms }) => effectOf(world.rows, key)?.state === 'applied' && !(terms.repeatable && terms.tool === 'pay'),
  );
  const said = (key) => hasEvent(world, 'effect.contradicted', key);
  const last = applied.filter(
    (send) =>
      send === applied.findLast(({ key }) => key === send.key) && send.fence === effectOf(world.rows, send.key).fence,
  );
  for (const send of last) {
    const other = last.find((each) => each !== send && alike(each, send, exactly));
    must(!other || said(send.key) || said(other.key), 'two applied effects share a key in silence', describe(send));
  }
  for (const send of sends)
    if (send.succeededOn === 'released' || send.succeededOn === 'not_applied')
      must(said(send.key), 'a late success was passed over', describe(send));
  for (const { key, undoes, state } of world.rows.effects) {
    const freed = state === 'released' && undoes && hasEvent(world, 'effect.undone', undoes);
    must(!freed || said(undoes), 'an undo was reversed in silence', key);
  }
}

/** Money that is back is owed again, so people hear of it, unless they said so themselves. */
export function checkReturns(world) {
  for (const { key, state, settlement } of world.rows.effects) {
    if (state !== 'released') continue;
    const bySigners = world.rows.requests.some(
      ({ topic, kind, outcome }) => topic === key && kind === 'release' && outcome === 'approve',
    );
    const otherwise = settlement !== 'returned' && (bySigners || hasEvent(world, 'effect.undone', key));
    must(otherwise || hasEvent(world, 'effect.returned', key), 'a payment came back, and nobody was told', key);
  }
}

/** `recover` has just run. Every stop that the witness had is in force again. */
export function checkRecovered(world, recovery) {
  const { rows } = world;
  must(recovery?.unreadable.length === 0, '`recover` could not read the witness', JSON.stringify(recovery));
  const kept = ({ witnessedAt }) => witnessedAt !== undefined;
  for (const { reason } of world.freezes.filter((freeze) => kept(freeze) && freeze.until === Infinity))
    must(
      rows.freezes.some((row) => row.reason === reason),
      'a witnessed freeze was lost',
      reason,
    );
  const mayAct = (taskId) => rows.tasks.some(({ id, state, stop }) => id === taskId && state === 'running' && !stop);
  const mayBegin = (taskId) => rows.unstopped.includes(taskId) && !rows.tasks.some(({ id }) => id === taskId);
  for (const stop of world.stops.filter((each) => kept(each) && !each.late)) {
    for (const { id } of rows.tasks) must(!reaches(stop, id) || !mayAct(id), "a task's witnessed stop was lost", id);
    must(stop.revocation || !mayBegin(stop.taskId), "a queued task's witnessed stop was lost", stop.taskId);
  }
  for (const { topic, body } of counted(world, 'reject').filter(kept)) {
    const call = rows.calls.find(({ key }) => key === topic);
    const stands = body.kind !== 'approval' || (call && (call.status !== null || !mayAct(body.taskId)));
    must(stands, 'a witnessed rejection was lost', body.id);
  }
}

export function checkWatched({ rows, features }) {
  if (features.settlement === 'none') return;
  for (const { key, stub, state, settlement } of rows.effects) {
    const watched = settlement && rows.watches.some((watch) => watch.key === key);
    must(!stub || state !== 'applied' || watched, 'a recovered payment is not watched', key);
  }
}

/** Only a line that expired is taken up again, and a batch that says it has finished has. */
export function checkLines({ before, rows, events }) {
  for (const { key, status } of before.calls) {
    const reopened = status && rows.calls.some((call) => call.key === key && !call.status);
    must(!reopened || status === 'expired', 'a call that had ended was taken up again', `${key} was ${status}`);
  }
  for (const event of events.filter(({ type, checked }) => type === 'batch.finished' && !checked)) {
    event.checked = true;
    const { queued, preparing, asking, waiting } = event.counts;
    must(queued + preparing + asking + waiting === 0, 'a batch finished with tasks still open', event.batch);
  }
}
