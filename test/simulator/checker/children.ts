// A child acts only as its parent may, and its parent hears the truth of it.
import { isDeepStrictEqual } from 'node:util';
import { must } from '../finding.js';
import { hasLies, parentOf } from './terms.js';

/** A parent is told of one whole reading of its mailbox, only once all of it has ended, and of nothing as done that is not. */
function checkDelegation(world, { key, taskId, shown }) {
  const { rows, provider } = world;
  const { counts, done, notDone } = JSON.parse(shown).data;
  const told = [...done, ...notDone].map(({ id }) => id).sort();
  const isReading = (reading) => reading.key === key && isDeepStrictEqual(reading.ids.toSorted(), told);
  must(
    provider.readings.some(isReading) && counts.tasks === told.length,
    'a parent was told of other children',
    taskId,
  );
  for (const { id, status } of [...done, ...notDone]) {
    const state = rows.tasks.find((task) => task.id === `${taskId}/child:${id}`)?.state ?? 'refused';
    must(state === status && state !== 'running', 'a parent was told that a child had ended', `${taskId}: ${id}`);
  }
  for (const { id, status } of done) {
    const calls = rows.calls.filter((call) => call.taskId === `${taskId}/child:${id}` && call.status !== 'edited');
    const isPaid = (call) => provider.paymentOf(call.replays ?? call.key) || hasLies(world);
    must(
      status === 'completed' && calls.every(isPaid),
      'a child that paid nothing was called done',
      `${taskId}: ${id}`,
    );
  }
}

export function checkChildren(world) {
  const { before, rows, provider, lostAt } = world;
  for (const split of rows.splits) {
    const isNew = !before.splits.some(({ key, status }) => key === split.key && status);
    if (isNew && split.status === 'ok') checkDelegation(world, split);
  }
  const children = rows.tasks.filter(({ id }) => parentOf(id));
  for (const { id, subject, state, stop, batch } of children) {
    must(id.split('/child:').length === 2, 'a child has children', id);
    if (state !== 'running') continue;
    const parent = rows.tasks.find((task) => task.id === parentOf(id));
    must(stop || (parent?.state === 'running' && !parent.stop), 'a child may act though its parent may not', id);
    must(
      subject === parent.subject && batch && batch === parent.batch,
      "a child is not under its parent's grant and batch",
      id,
    );
  }
  if (lostAt) return;
  for (const { key, taskId } of rows.splits) {
    const exists = ({ ids }) => children.some(({ id }) => id === `${taskId}/child:${ids.at(-1)}`);
    must(
      provider.readings.filter((each) => each.key === key && exists(each)).length <= 1,
      'a list was recorded twice',
      taskId,
    );
  }
}
