// What models, callers and signers are told must be true.

import { isDeepStrictEqual } from 'node:util';
import { clock, DAY, MINUTE } from '../clock.js';
import { REQUESTER } from '../config.js';
import { must } from '../finding.js';
import { accountOf } from '../provider.js';
import { checkState } from './rows.js';
import { alike, describe, effectOf, exactly, inDoubt, isLiedAbout, matterOf, parentOf, reaches } from './terms.js';

/** A request that has just opened. */
export function checkRequest(world, { topic, body }) {
  const parent = parentOf(body.taskId);
  must(
    body.parent === parent && (!parent || body.requester === REQUESTER),
    "a child's request is not its parent's",
    body.id,
  );
  if (body.kind !== 'approval') return;
  const { files } = world.files.get(body.taskId) ?? {};
  must(JSON.stringify(body.files) === JSON.stringify(files), "a request does not list its task's files", body.id);
  const { before, rows } = world;
  const latest = (of, key) => of.requests.findLast((each) => each.topic === key && each.kind === 'approval');
  const formsOf = (key) => (key ? [key, ...formsOf(rows.calls.find((call) => call.key === key)?.edits)] : []);
  const forms = formsOf(topic);
  const signed = before.requests.findLast(
    (each) => forms.includes(each.topic) && each.kind === 'approval' && each.outcome === 'approve',
  );
  for (const field of ['account', 'cents']) {
    if (!signed || signed.body.preview[field] === body.preview[field]) continue;
    const said = (value) => body.warnings?.some((warning) => warning.includes(value));
    must(
      said(signed.body.preview[field]) && said(body.preview[field]),
      'a change after signing has no warning',
      body.id,
    );
  }
  if (signed || (world.terms.repeatable && body.tool === 'pay') || body.editors) return;
  const waitsSigned = (of, { key, taskId }) => {
    const task = of.tasks.find(({ id }) => id === taskId);
    const unsent = of.calls.some((call) => call.key === key && !call.status && !call.replays) && !effectOf(of, key);
    return unsent && task.state === 'running' && !task.stop && latest(of, key)?.outcome === 'approve';
  };
  const ahead = rows.calls.find(
    (call) =>
      waitsSigned(before, call) &&
      waitsSigned(rows, call) &&
      alike(matterOf(latest(rows, call.key).body), matterOf(body), exactly),
  );
  must(!ahead, 'a duplicate of a signed payment was put to people', body.id);
}

/** A call that has just got its result, which is what its model reads. */
export function checkResult(world, { key, taskId, status, replayed, replays, shown }) {
  const { paymentOf, previews, sends, mayLand } = world.provider;
  if (isLiedAbout(world, key) || isLiedAbout(world, replays)) return;
  const payment = paymentOf(replays ?? key);
  if (status !== 'ok') {
    const reversed = /It was sent, and/.test(shown);
    const mayBePaid = (!replays && payment) || sends.some((send) => send.key === key && mayLand(send));
    return must(reversed || !mayBePaid, 'the model was told that a payment was not made', `${taskId}: ${shown}`);
  }
  must(payment, 'the model was told of a payment that was not made', `${taskId}: ${shown}`);
  const asked = previews.get(key);
  if (!replayed || !asked || effectOf(world.rows, replays).stub) return;
  const same =
    asked.cents === payment.cents && (!world.terms.accounts || accountOf(asked.account) === accountOf(payment.account));
  must(
    same,
    'another payment was replayed as this one',
    `${taskId} asked for ${asked.cents} at ${asked.account}, and got ${describe(payment)}`,
  );
}

/** Whoever is confined to one tenant learns nothing of another, and what waits to be paid has not been. */
export function checkAnswer(world, operation, tenant, answer) {
  must(
    !JSON.stringify(answer ?? null).includes(tenant === 'acme' ? 'globex' : 'acme'),
    'another tenant was shown',
    operation,
  );
  if (world.behind) return;
  for (const { effects } of { getTask: [answer], listTasks: answer?.items }[operation] ?? [])
    for (const { key, status } of effects) if (status !== 'replayed') checkState(world, key, status);
  for (const { key } of answer?.days?.flatMap(({ payments }) => payments) ?? []) checkState(world, key, 'upcoming');
}

/** Only today's approvers get in, once for each nonce. Nobody owes what they asked for, or hears of a payment that was not made. */
export function checkInbox(world, by, { inbox, fates, again }) {
  // After a loss the ledger has an older config, until a worker publishes its own again.
  const mayBeStale = world.features.deploys && world.lostAt > 0;
  must(mayBeStale || Boolean(inbox) === (world.terms.without !== by), 'a sign-in did not follow the config', by);
  must(!again, 'a sign-in could be used again', by);
  if (!inbox || world.behind) return;
  must(!inbox.requests.some(({ requester }) => requester === by), 'a requester was asked to sign', by);
  for (const { fate, requestId } of fates.signed) {
    const { topic } = world.rows.requests.find(({ id }) => id === requestId);
    const state = effectOf(world.rows, topic)?.state ?? 'not_applied';
    if (fate === 'done' || fate === 'sent') must(state === 'applied', 'the inbox showed a payment as made', requestId);
    if (fate === 'waiting' || fate === 'not_done')
      must(state === 'not_applied', 'the inbox showed a payment as not made', requestId);
  }
}

/** A file is there for as long as its task runs or a signature covers it, and never for a stranger. */
export function checkFetched({ rows, files }, taskId, own, strangers) {
  must(!strangers, 'a stranger fetched a file', taskId);
  const runs = rows.tasks.some(({ id, state }) => id === taskId && state === 'running');
  const signed = rows.requests.some(
    ({ body, outcome }) => body.taskId === taskId && body.files && outcome === 'approve',
  );
  if (runs || signed) must(String(own?.data) === files.get(taskId).text, 'a file was lost', taskId);
}

/** A repeat makes no second task while the first may act or has a fresh answer, and never gets one that came to nothing. */
export function checkJoin({ asked, rows }, tenant, call, { taskId, joined }) {
  const same = asked.filter((each) => each.task.startsWith(`${tenant}/`) && isDeepStrictEqual(each.call, call));
  const isLive = (id) =>
    rows.tasks.some((task) => task.id === id && task.state === 'running' && !task.stop) ||
    rows.effects.some((effect) => reaches({ taskId: id }, effect.taskId) && inDoubt(effect.state));
  const isAnswered = (id) =>
    rows.calls.some((each) => {
      const { state, settlement } = effectOf(rows, each.replays ?? each.key) ?? {};
      const paid = state === 'applied' || (state === 'released' && settlement !== 'returned');
      return reaches({ taskId: id }, each.taskId) && (paid || each.status === 'rejected');
    });
  if (joined) {
    const stands = isLive(taskId) || isAnswered(taskId) || rows.queued.includes(taskId);
    must(stands && same.some(({ task }) => task === taskId), 'a call joined the wrong task', taskId);
  } else {
    // Running a file again does not make the answers of its lines fresh.
    const isFresh = (id) => clock.now - same.find(({ task }) => task === id).at < DAY - MINUTE;
    const first = same.find(({ task }) => isLive(task) || (isAnswered(task) && isFresh(task)));
    must(!first, 'a repeat made a second task', `${taskId} after ${first?.task}`);
  }
}

export function checkLists({ dropouts, rows }) {
  for (const { body, receipt } of dropouts) must(!receipt?.counted, 'a list signed what must drop out of it', body.id);
  const used = rows.receipts.flatMap(({ jws, request, receipt }) => (receipt.counted ? `${request} ${jws}` : []));
  must(new Set(used).size === used.length, 'a signature counted twice', 'on one request');
}

/** Whatever its type, an event about a payment says whom it pays, how much, and in which batch. */
export function checkEventFacts(world) {
  const { rows, events } = world;
  const factsOf = ({ amount, payee }) => [amount?.value, amount?.currency, payee].join();
  // A call's facts may change between an event and its delivery.
  world.callsAsTheyWere ??= new Map();
  for (const call of rows.calls) world.callsAsTheyWere.set(`${call.key} ${factsOf(call)}`, call);
  for (const event of events.filter(({ factsChecked }) => !factsChecked)) {
    event.factsChecked = true;
    const task = rows.tasks.find(({ id }) => id === event.taskId);
    if (!task) continue;
    must(event.batch === task.batch, 'an event lacks its batch', `${event.type} of ${task.id}`);
    const direct = task.agent.startsWith('call:');
    for (const about of [event, ...(event.left ?? [])]) {
      const sources = about.request
        ? rows.requests.filter(({ id }) => id === about.request.id).map(({ body }) => body)
        : [...world.callsAsTheyWere.values()].filter((call) =>
            about.key ? call.key === about.key : direct && call.taskId === task.id,
          );
      const carried = sources.length === 0 || sources.some((source) => factsOf(source) === factsOf(about));
      must(
        carried,
        'an event lacks the amount or payee of its payment',
        `${event.type} of ${task.id} has ${factsOf(about)}, and not ${sources.map(factsOf).join(' or ')}`,
      );
    }
  }
}
