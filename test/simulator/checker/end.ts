// What must hold once all faults have stopped, and people have answered everything.

import { clock } from '../clock.js';
import { must } from '../finding.js';
import { checkFiringsAnswered } from './schedules.js';
import { effectOf, hasEvent, inDoubt, isLiedAbout, reaches, sumOf } from './terms.js';

/** The schedule's batch never ends, and so has no such events. */
function checkBatches({ rows, events }) {
  for (const { id, batch } of rows.tasks.filter((task) => task.batch && task.batch !== 'hourly')) {
    const last = (test) => events.findLastIndex(test);
    const ready = last((event) => event.type === 'batch.ready' && event.batch === batch);
    const finished = last((event) => event.type === 'batch.finished' && event.batch === batch);
    const asked = last((event) => event.batched && event.request.batch === batch);
    must(
      asked < ready && ready < finished,
      'nobody was told that a batch was ready or had finished',
      `${batch} of ${id}`,
    );
  }
}

/** The bank has been well for an hour, and nobody has been asked. */
export function checkLookups(world) {
  const { recovery, deploys } = world.features;
  if (deploys || (recovery !== 'lookup' && recovery !== 'both')) return;
  for (const { key, state, stub } of world.rows.effects)
    must(stub || !inDoubt(state) || !world.provider.paymentOf(key), 'a doubt is no longer looked up', key);
}

/** What is left to wait for. */
export function waitsOf({ rows, temporal, provider }) {
  const returned = ({ key, state }) => state === 'applied' && provider.paymentOf(key)?.returned;
  return [
    ...rows.tasks.filter(({ state }) => state === 'running').map(({ id }) => `the task ${id}`),
    ...temporal.running.filter(({ type }) => type !== 'checkSettlements').map(({ id }) => `the workflow ${id}`),
    ...rows.effects.filter(({ state }) => inDoubt(state)).map(({ key }) => `the doubt ${key}`),
    ...rows.effects.filter(returned).map(({ key }) => `the return of ${key}`),
    ...rows.requests.filter(({ outcome }) => !outcome).map(({ id }) => `the request ${id}`),
    ...rows.queued.map((taskId) => `the queued task ${taskId}`),
    ...rows.unjudged.map((id) => `a decision on ${id}`),
    ...rows.batches.map((batch) => `the batch ${batch}`),
    ...rows.undos.map((taskId) => `the undo of ${taskId}`),
  ];
}

export function checkEnd(world) {
  const { rows, provider } = world;
  const waits = waitsOf(world);
  must(waits.length === 0, 'a wait never ends', () => `${waits} at ${new Date(clock.now).toJSON()}`);
  for (const { key, taskId, status } of rows.calls) {
    const told = ['ok', 'edited'].includes(status) || hasEvent(world, 'effect.not_done', key);
    must(told, 'a call was not made, and nobody was told', `${taskId} ${key} is ${status}`);
  }
  for (const { id, failure } of world.temporal.workflows.values()) {
    if (failure?.applicationFailureInfo.type !== 'forgotten' || world.stops.some((stop) => reaches(stop, id))) continue;
    const told = world.events.some(({ type, taskId }) => type === 'task.failed' && taskId === id);
    must(told || rows.tasks.some((task) => task.id === id), 'a task vanished, and nobody was told', id);
  }
  if (!world.lostAt) {
    checkBatches(world);
    checkFiringsAnswered(world);
  }
  const honest = ({ key }) => !isLiedAbout(world, key);
  const atBank = provider.payments.filter(
    (payment) => honest(payment) && !payment.returned && effectOf(rows, payment.key).state !== 'released',
  );
  const inLedger = rows.effects.filter((effect) => honest(effect) && effect.state === 'applied');
  must(
    sumOf(atBank) === sumOf(inLedger),
    "the ledger's net is not the bank's",
    `${sumOf(inLedger)} against ${sumOf(atBank)}`,
  );
}
