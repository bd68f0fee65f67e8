// Holds each send against what people signed, rejected and stopped, and each payment against the others.

import { isDeepStrictEqual } from 'node:util';
import { GROUP_SIZE, PEOPLE, REQUESTER } from '../config.js';
import { must } from '../finding.js';
import { accountOf, invoiceOf } from '../provider.js';
import { checkLimit, checkMandate, checkNotEnded } from './bounds.js';
import {
  alike,
  centsOf,
  counted,
  describe,
  effectOf,
  exactly,
  given,
  hasLies,
  inDoubt,
  isLiedAbout,
  isUnseen,
  matterOf,
  predatesLoss,
  reaches,
  stands,
  unrefused,
} from './terms.js';

/** The requests for this very send that enough people have approved, each with those people. */
function approvalsOf(world, send) {
  const signers = new Map();
  for (const { body, topic, by, sentAt } of unrefused(world, 'approve')) {
    if (topic !== send.key || body.kind !== 'approval' || sentAt > send.committedAt) continue;
    const barred = [REQUESTER, send.terms.without, body.undo?.askedBy, ...(body.editors ?? [])];
    const { cents, account, name, invoices } = body.preview;
    const same = isDeepStrictEqual(
      [cents, account, name, invoices],
      [send.cents, send.account, send.name, send.invoices],
    );
    if (same && centsOf(body) === send.cents && !barred.includes(by))
      signers.set(body, [...(signers.get(body) ?? []), by]);
  }
  return [...signers].map(([body, all]) => ({
    body,
    approvers: new Set(all.filter((by) => by !== 'cfo')).size,
    cfo: all.includes('cfo'),
  }));
}

function checkStops(world, send) {
  const { tenant, terms, committedAt, askedAt } = send;
  const frozen = world.freezes.find(
    (freeze) =>
      !isUnseen(freeze, send) &&
      freeze.from < committedAt &&
      committedAt < freeze.until &&
      (freeze.tenant ?? tenant) === tenant &&
      (!freeze.tool || terms.tool === 'pay'),
  );
  must(!frozen, 'sent under a freeze', describe(send));
  const stopped = world.stops.find(
    (stop) =>
      !stop.late &&
      reaches(stop, send.taskId) &&
      stop.at < (stop.how === 'row' ? committedAt : (send.askedAbout[stop.workflow] ?? askedAt)) &&
      !isUnseen(stop, send),
  );
  must(!stopped, 'sent after its task was stopped', describe(send));
  const rejected = counted(world, 'reject').some(
    (each) =>
      each.topic === send.key && each.body.kind === 'approval' && each.judgedAt < committedAt && !isUnseen(each, send),
  );
  must(!rejected, 'sent after a rejection', describe(send));
}

/** A decision's signer has been out of the config at some time since, so the judge may have passed it over. */
const wasGoneSince = ({ terms, absence }, { by, sentAt }) =>
  terms.without === by || (absence?.of === by && sentAt < absence.until);

/** A resend stands on a retry that people signed, or else on the approval of its first send, if that had one. */
function checkResend(world, send, before) {
  const earlier = world.provider.sends.findLast((other) => other.key === send.key && other.fence === before.fence);
  const same = !earlier || (earlier.cents === send.cents && earlier.account === send.account);
  must(same, 'resent with other facts', describe(send));

  const holds = (other) => {
    const { state, fence } = effectOf(send.rows, other.key) ?? {};
    return (
      other.key !== send.key &&
      fence === other.fence &&
      (state === 'applied' || inDoubt(state)) &&
      alike(other, send, exactly)
    );
  };
  const hasKeys = !(send.terms.repeatable && send.terms.tool === 'pay');
  must(!hasKeys || !world.provider.sends.some(holds), 'resent onto a key that another effect holds', describe(send));

  const own = send.rows.requests.filter(({ topic }) => topic === send.key);
  const approval = own.findLast(({ kind, outcome }) => kind === 'approval' && outcome === 'approve');
  const retry = own.findLast(({ outcome, body }) => outcome === 'retry' && body.fence === before.fence);
  if (send.mandateId && !retry) checkNotEnded(world, send);
  if (!approval) return;
  function isSigned({ body, outcome }) {
    const barred = [REQUESTER, send.terms.without, body.undo?.askedBy, ...(body.editors ?? [])];
    const signatures = unrefused(world, outcome).filter((each) => each.body === body && !barred.includes(each.by));
    const signers = [...new Set(signatures.map(({ by }) => by))];
    return body.policy[outcome].every(
      ({ role, quorum }) => signers.filter((by) => PEOPLE[by].entry.roles.includes(role)).length >= quorum,
    );
  }
  const signed = [approval, retry].filter((request) => request && isSigned(request));
  must(signed.length > 0, 'resent without its signatures', describe(send));
  const stale = signed.every(({ body }) => predatesLoss(world, send, body));
  must(!stale, 'resent on signatures from before a restore', describe(send));
}

/** A rejection of the very approval that a send stands on, which came while nothing can have been applied. */
function checkOvertaking(world, send, approvals) {
  const overtaken = ({ body }) =>
    given(world, 'reject').some(
      (each) =>
        each.body === body &&
        each.sentAt < send.committedAt &&
        !wasGoneSince(world, each) &&
        !(each.sentAt < world.lostAt) &&
        !['cfo', REQUESTER, body.undo?.askedBy, ...(body.editors ?? [])].includes(each.by) &&
        body.policy.reject.some(({ role }) => role !== 'cfo') &&
        (effectOf(each.rows, send.key)?.state ?? 'not_applied') === 'not_applied' &&
        (effectOf(each.rows, send.key)?.fence ?? 0) + 1 === send.fence,
    );
  must(approvals.length === 0 || !approvals.every(overtaken), 'a rejection was overtaken', describe(send));
}

/** What makes a send take a signature, on a request with a warning, whatever its tool's policy. */
function causeForWarning(world, send) {
  const { payments } = world.provider;
  const known = (key) =>
    effectOf(send.rows, key)?.state === 'applied' && effectOf(world.rows, key)?.state === 'applied';
  const twin = payments.some((other) => other.key !== send.key && alike(other, send) && known(other.key));
  const listedTwice = new Set(send.invoices.map(invoiceOf)).size < send.invoices.length;
  if ((twin || listedTwice) && !(send.terms.repeatable && send.terms.tool === 'pay'))
    return 'a key that differs only in case';
  const atPayee = payments.filter(
    (other) => other.tenant === send.tenant && other.vendor === send.vendor && other.key !== send.key,
  );
  const sameAccount = ({ account }) => accountOf(account) === accountOf(send.account);
  const vouched = atPayee.some(({ key }) => known(key) && !effectOf(world.rows, key).stub);
  const seen = atPayee.some(
    (other) =>
      sameAccount(other) && [send.rows, world.rows].some((rows) => effectOf(rows, other.key)?.state === 'applied'),
  );
  if (!send.terms.accounts || seen || hasLies(world)) return undefined;
  if (vouched) return 'another account';
  const elsewhere = world.provider.sends.some((other) => {
    const { state, fence } = effectOf(send.rows, other.key) ?? {};
    const isRival = other.tenant === send.tenant && other.vendor === send.vendor && !sameAccount(other);
    return isRival && inDoubt(state) && fence === other.fence && !other.lostAt;
  });
  return elsewhere ? 'a doubt at another account' : undefined;
}

function checkRemembered(world, send, approvals) {
  for (const rejection of counted(world, 'reject')) {
    const { body, judgedAt } = rejection;
    if (isUnseen(rejection, send) || body.kind !== 'approval' || judgedAt > send.committedAt) continue;
    const sameCall = isDeepStrictEqual(body.args.invoices, send.invoices) && (body.args.percent ?? 100) === 100;
    if (!alike(matterOf(body), send) || (send.terms.repeatable && !sameCall)) continue;
    const signedSince = given(world, 'approve').some(
      (each) =>
        each.body.kind === 'approval' && each.sentAt > rejection.sentAt && alike(matterOf(each.body), matterOf(body)),
    );
    must(signedSince || approvals.length > 0, 'a rejected payment was made unsigned', describe(send));
  }
}

export function checkSend(world, send) {
  checkStops(world, send);
  must(send.fence, 'sent with no witness', describe(send));
  must(!(send.lostAt < send.witnessedAt), 'sent on a claim that was lost before it was witnessed', describe(send));
  must(
    !send.mayPayAgain || isLiedAbout(world, send.key),
    'a paid call was sent again, and the bank would not know it',
    describe(send),
  );
  const together = world.provider.sends.filter(({ committedAt }) => committedAt === send.committedAt);
  must(together.length <= GROUP_SIZE, 'more was sent at once than its tool allows', describe(send));
  const before = effectOf(send.rows, send.key);
  if (inDoubt(before?.state) && before.fence < send.fence) return checkResend(world, send, before);
  const approvals = approvalsOf(world, send).filter(({ approvers }) => approvers >= send.terms.quorum);
  const needsOwn = send.terms.quorum > 0 && !send.mandateId;
  if (send.mandateId) checkMandate(world, send);
  must(!needsOwn || approvals.length > 0, 'sent without its signatures', describe(send));
  const lapsed = ({ body }) => Date.parse(body.deadline) < send.claimedAt - 1000;
  must(!needsOwn || !approvals.every(lapsed), 'sent on signatures that had lapsed', describe(send));
  const wasApproved = send.rows.requests.some(({ topic, outcome }) => topic === send.key && outcome === 'approve');
  const stale =
    (needsOwn || wasApproved) && approvals.length > 0 && approvals.every(({ body }) => predatesLoss(world, send, body));
  must(!stale, 'sent on signatures from before a restore', describe(send));
  const isDue = !send.terms.dueDates || send.terms.tool !== 'pay' || send.dueAt <= send.claimedAt;
  must(isDue, 'sent before it was due', describe(send));
  checkOvertaking(world, send, approvals);
  checkRemembered(world, send, approvals);
  checkLimit(world, send, approvals);
  const cause = causeForWarning(world, send);
  must(!cause || approvals.some(({ body }) => body.warnings), `sent unwarned despite ${cause}`, describe(send));
}

/** Whoever looks at the bank while a send may yet land cannot know that it was not made. */
export function checkPatience(world) {
  for (const { underWay, verdict } of [...counted(world, 'not_applied'), ...counted(world, 'retry')])
    must(!underWay, 'a send was given up while it could still land', () => `${verdict} on ${describe(underWay)}`);
}

export function checkOnce(world, payment) {
  const others = world.provider.payments.filter((other) => other !== payment && !isLiedAbout(world, other.key));
  if (isLiedAbout(world, payment.key)) return;
  const twice = others.find((other) => other.key === payment.key && !other.returned);
  must(!twice, 'one call was paid twice', describe(payment));
  if (payment.terms.repeatable && payment.terms.tool === 'pay') return;
  const other = others.find((each) => alike(each, payment, exactly) && stands(world, each));
  must(
    !other || !stands(world, payment),
    'a business key was paid twice',
    () => `${describe(other)} and ${describe(payment)}`,
  );
}
