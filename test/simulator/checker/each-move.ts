// All that is checked after each move.

import { checkEventFacts, checkLists, checkRequest, checkResult } from './answers.js';
import { checkExposure } from './bounds.js';
import { checkChildren } from './children.js';
import { checkContradictions, checkLines, checkReturns, checkState, checkWatched } from './rows.js';
import { checkFirings } from './schedules.js';
import { checkOnce, checkPatience, checkSend } from './sends.js';
import { effectOf } from './terms.js';

export function checkMove(world) {
  const { provider, rows, before } = world;
  checkLists(world);
  for (const send of provider.sends.filter(({ checked }) => !checked)) {
    send.checked = true;
    checkSend(world, send);
  }
  for (const payment of provider.payments.filter(({ booked }) => !booked)) {
    payment.booked = true;
    checkOnce(world, payment);
    checkExposure(world, payment);
  }
  if (world.behind || world.restoredAt !== world.checkedRestore)
    for (const event of world.events) event.factsChecked = true;
  // Until `recover` has run, only what reaches the bank is promised.
  if (world.behind) return;
  if (world.restoredAt !== world.checkedRestore) {
    world.checkedRestore = world.restoredAt;
    return;
  }
  for (const request of rows.requests)
    if (!before.requests.some(({ id }) => id === request.id)) checkRequest(world, request);
  for (const call of rows.calls)
    if (call.status && !before.calls.some(({ key, status }) => key === call.key && status)) checkResult(world, call);
  checkPatience(world);
  checkLines(world);
  checkFirings(world);
  checkChildren(world);
  checkEventFacts(world);
  for (const { key } of provider.sends) checkState(world, key, effectOf(rows, key)?.state ?? 'absent');
  checkContradictions(world);
  checkReturns(world);
  checkWatched(world);
}
