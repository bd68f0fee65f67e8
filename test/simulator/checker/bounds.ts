// Holds each send against the limits, its mandate, and what `exposure` had said.

import { DAY, HOUR, MINUTE } from '../clock.js';
import { LIMIT_CENTS, LIMIT_WINDOW, REQUESTER } from '../config.js';
import { must } from '../finding.js';
import { accountOf } from '../provider.js';
import { describe, given, hasLies, isLiedAbout, isUnseen, predatesLoss, sendOf, stands, sumOf } from './terms.js';

/** The sends of a group are claimed at one moment, in the order in which they are then made. */
const cameBefore = (world, payment, send) =>
  payment.committedAt < send.committedAt ||
  (payment.committedAt === send.committedAt &&
    world.provider.sends.indexOf(sendOf(world, payment)) < world.provider.sends.indexOf(send));

export function checkLimit(world, send, approvals) {
  const { limit, limitByPayee } = send.terms;
  if (limit === 'none' || (limit === 'cfo' && approvals.some(({ cfo }) => cfo))) return;
  const counts = (other) =>
    other.tenant === send.tenant &&
    other.key !== send.key &&
    cameBefore(world, other, send) &&
    other.claimedAt > send.claimedAt - LIMIT_WINDOW + MINUTE &&
    (!limitByPayee || other.vendor === send.vendor) &&
    stands(world, other);
  const used = world.provider.payments.filter(counts).reduce((sum, { cents }) => sum + cents, 0);
  must(used + send.cents <= LIMIT_CENTS, 'a limit was exceeded', `${describe(send)} came on top of ${used}`);
}

export function checkNotEnded(world, send) {
  const ended = world.endings.some(
    (ending) => ending.id === send.mandateId && ending.at < send.committedAt && !isUnseen(ending, send),
  );
  must(!ended, 'sent under a mandate that was ended', describe(send));
}

/** Of the ledger it takes only the mandate's name. The bounds are those that a person signed. */
export function checkMandate(world, send) {
  const grant = given(world, 'approve').findLast(
    ({ body, by, sentAt }) =>
      body.mandate &&
      body.taskId === send.mandateId &&
      body.tenant === send.tenant &&
      sentAt < send.committedAt &&
      ![REQUESTER, body.requester, 'cfo', send.terms.without].includes(by),
  );
  must(grant, 'sent under a mandate that nobody granted', describe(send));
  const { tool, accounts, each, limits, until } = grant.body.mandate;
  const inside =
    send.terms.tool === tool &&
    !send.undoes &&
    accounts.map(accountOf).includes(accountOf(send.account)) &&
    send.cents <= Number(each) * 100 &&
    send.claimedAt < Date.parse(until) + 1000;
  must(inside, 'sent outside its mandate', describe(send));
  must(!predatesLoss(world, send, grant.body), 'sent under a mandate from before a restore', describe(send));
  checkNotEnded(world, send);
  for (const { max, per } of limits) {
    const windowMs = Number.parseInt(per, 10) * (per.endsWith('d') ? DAY : HOUR);
    const counts = (other) =>
      other.mandateId === send.mandateId &&
      other.key !== send.key &&
      cameBefore(world, other, send) &&
      other.claimedAt > send.claimedAt - windowMs + MINUTE &&
      !isLiedAbout(world, other.key);
    const used = sumOf(world.provider.payments.filter(counts));
    must(used + send.cents <= Number(max) * 100, 'a mandate was overspent', `${describe(send)} came on top of ${used}`);
  }
}

/** What `exposure` said holds for a day, unless there is a new config, a new mandate or a loss of the database. */
export function checkExposure(world, payment) {
  for (const { exposure, tick, at, rows, terms } of world.exposures) {
    if (world.deployedAt > tick || world.lostAt || hasLies(world)) continue;
    const granted = rows.requests.filter(({ outcome }) => outcome === 'approve').map(({ body }) => body.taskId);
    const unsigned = world.provider.payments.filter(
      (each) =>
        each.tenant === 'acme' &&
        each.committedAt > tick &&
        each.claimedAt < at + DAY - MINUTE &&
        (each.terms.tool !== 'pay' || each.terms.quorum === terms.quorum) &&
        !world.decisions.some(({ topic }) => topic === each.key) &&
        (!each.mandateId || granted.includes(each.mandateId)),
    );
    if (!unsigned.includes(payment) || exposure.some(({ max }) => max === null)) continue;
    // Money that comes back frees its room under a limit.
    const back = terms.limit === 'none' ? [] : world.rows.effects.filter(({ state }) => state === 'released');
    const said = Math.round(Number(exposure[0]?.max ?? 0) * 100);
    must(
      sumOf(unsigned) - sumOf(back) <= said,
      'more left unsigned than exposure had said',
      `${describe(payment)}, against ${said}`,
    );
  }
}
