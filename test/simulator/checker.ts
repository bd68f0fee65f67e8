// Holds the bank's books against what people signed, rejected, froze and were told. It imports nothing of the engine.
import { isDeepStrictEqual } from 'node:util';
import { clock, DAY, HOUR, MINUTE } from './clock.js';
import { GROUP_SIZE, LIMIT_CENTS, LIMIT_WINDOW, PEOPLE, REQUESTER } from './config.js';
import { must } from './finding.js';
import { accountOf, invoiceOf } from './provider.js';

const inDoubt = (state) => state === 'in_flight' || state === 'unknown';
const effectOf = (rows, key) => rows.effects.find((effect) => effect.key === key);
const sendOf = ({ provider }, payment) => provider.sends.find(({ label }) => label === payment.label);
const centsOf = ({ amount }) => Math.round(Number(amount.value) * 100);
const sumOf = (items) => items.reduce((total, { cents }) => total + cents, 0);
const describe = ({ label, taskId, cents, invoices }) => `${label} of ${taskId} (${cents} for ${invoices})`;
const hasEvent = ({ events }, type, key) => events.some((event) => event.type === type && event.key === key);

/** A stop of a task is its children's too. They are known by the form of their IDs, and not by what the ledger says. */
const parentOf = (taskId) => /^(.*?)\/child:/.exec(taskId)?.[1];
const reaches = (stop, taskId) => stop.taskId === taskId || stop.taskId === parentOf(taskId);

const counted = ({ decisions }, verdict) =>
  decisions.filter((each) => each.verdict === verdict && each.receipt?.counted);

/** A decision that has reached the engine counts for the checker too, though its judge may have died unheard. */
const given = ({ decisions }, verdict) => decisions.filter((each) => each.verdict === verdict);

const isLiedAbout = (world, key) =>
  world.lies.has(key) || world.decisions.some(({ topic, isFalse }) => topic === key && isFalse);

const exactly = (spelling) => spelling.replace('\u200b', '');
const overlap = (a, b, read) => a.invoices.some((one) => b.invoices.some((other) => read(one) === read(other)));
const toolOf = (each) => each.terms?.tool ?? each.tool;
const alike = (a, b, read = invoiceOf) => a.tenant === b.tenant && toolOf(a) === toolOf(b) && overlap(a, b, read);
const matterOf = ({ tenant, tool, preview }) => ({ tenant, tool, ...preview });

/** Undone once, even if that came back: the ledger then says that it is contradicted. */
const isUndone = ({ provider }, { key }) => provider.payments.some(({ undoes }) => undoes === key);
const stands = (world, payment) => !payment.returned && !isUndone(world, payment) && !isLiedAbout(world, payment.key);

/** The requests for this very send that enough people have approved, each with those people. */
function approvalsOf(world, send) {
  const signers = new Map();
  for (const { body, topic, by, sentAt } of given(world, 'approve')) {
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

/** The one gap: the database lost it before this claim, and the witness lacked it when this claim's worker looked. */
const isUnseen = ({ lostAt, witnessedAt }, send) => lostAt < send.committedAt && !(witnessedAt < send.readAt);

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

/** `recover` ran before this claim, and the request had opened before the loss, which may have taken a rejection. */
const predatesLoss = ({ lostAt, lostOn, restoredAt }, send, { openedAt }) =>
  lostAt < restoredAt && restoredAt < send.committedAt && Date.parse(openedAt) < lostOn;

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
    const signatures = given(world, outcome).filter((each) => each.body === body && !barred.includes(each.by));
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

const hasLies = ({ lies, decisions }) => lies.size > 0 || decisions.some(({ isFalse }) => isFalse);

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

/** The sends of a group are claimed at one moment, in the order in which they are then made. */
const cameBefore = (world, payment, send) =>
  payment.committedAt < send.committedAt ||
  (payment.committedAt === send.committedAt &&
    world.provider.sends.indexOf(sendOf(world, payment)) < world.provider.sends.indexOf(send));

function checkLimit(world, send, approvals) {
  const { limit, limitByPayee } = send.terms;
  if (limit === 'none' || (limit === 'cfo' && approvals.some(({ cfo }) => cfo))) return;
  const counts = (other) =>
    other.tenant === send.tenant &&
    other.key !== send.key &&
    cameBefore(world, other, send) &&
    other.claimedAt > send.claimedAt - LIMIT_WINDOW + MINUTE &&
    (!limitByPayee || other.vendor === send.vendor) &&
    !isUnseen(sendOf(world, other), send) &&
    stands(world, other);
  const used = world.provider.payments.filter(counts).reduce((sum, { cents }) => sum + cents, 0);
  must(used + send.cents <= LIMIT_CENTS, 'a limit was exceeded', `${describe(send)} came on top of ${used}`);
}

function checkNotEnded(world, send) {
  const ended = world.endings.some(
    (ending) => ending.id === send.mandateId && ending.at < send.committedAt && !isUnseen(ending, send),
  );
  must(!ended, 'sent under a mandate that was ended', describe(send));
}

/** Of the ledger it takes only the mandate's name. The bounds are those that a person signed. */
function checkMandate(world, send) {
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
      !isUnseen(sendOf(world, other), send) &&
      !isLiedAbout(world, other.key);
    const used = sumOf(world.provider.payments.filter(counts));
    must(used + send.cents <= Number(max) * 100, 'a mandate was overspent', `${describe(send)} came on top of ${used}`);
  }
}

/** What `exposure` said holds for a day, unless there is a new config, a new mandate or a loss of the database. */
function checkExposure(world, payment) {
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

function checkSend(world, send) {
  checkStops(world, send);
  must(send.fence, 'sent with no witness', describe(send));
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

function checkOnce(world, payment) {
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

/** A request that has just opened. */
function checkRequest(world, { topic, body }) {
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
    const unsent = of.calls.find((call) => call.key === key)?.status === null && !effectOf(of, key);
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
function checkResult(world, { key, taskId, status, replayed, replays, shown }) {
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

/** What the ledger, or `status`, says of one call. */
function checkState(world, key, state) {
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

/** When the ledger can see that it is wrong, it must say so. */
function checkContradictions(world) {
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
function checkReturns(world) {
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

function checkWatched({ rows, features }) {
  if (features.settlement === 'none') return;
  for (const { key, stub, state, settlement } of rows.effects) {
    const watched = settlement && rows.watches.some((watch) => watch.key === key);
    must(!stub || state !== 'applied' || watched, 'a recovered payment is not watched', key);
  }
}

/** Two sends on either side of a failover, in the one gap. Nothing more is promised of either. */
function excuseCrossing(world, send) {
  for (const other of world.provider.sends) {
    if (!alike(other, send) || !(isUnseen(other, send) || isUnseen(send, other))) continue;
    world.lies.add(send.key).add(other.key);
  }
}

function checkLists({ dropouts, rows }) {
  for (const { body, receipt } of dropouts) must(!receipt?.counted, 'a list signed what must drop out of it', body.id);
  const used = rows.receipts.flatMap(({ jws, request, receipt }) => (receipt.counted ? `${request} ${jws}` : []));
  must(new Set(used).size === used.length, 'a signature counted twice', 'on one request');
}

/** Only a line that expired is taken up again, and a batch that says it has finished has. */
function checkLines({ before, rows, events }) {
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

/** Whatever its type, an event about a payment says whom it pays, how much, and in which batch. */
function checkEventFacts(world) {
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

function checkChildren(world) {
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

function checkBatches({ rows, events }) {
  for (const { id, batch } of rows.tasks.filter((task) => task.batch)) {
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

export function checkMove(world) {
  const { provider, rows, before } = world;
  checkLists(world);
  for (const send of provider.sends.filter(({ checked }) => !checked)) {
    send.checked = true;
    excuseCrossing(world, send);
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
  checkLines(world);
  checkChildren(world);
  checkEventFacts(world);
  for (const { key } of provider.sends) checkState(world, key, effectOf(rows, key)?.state ?? 'absent');
  checkContradictions(world);
  checkReturns(world);
  checkWatched(world);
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
  if (!world.lostAt) checkBatches(world);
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
