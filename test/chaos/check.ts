// The checker. It holds the bank's statement against the ledger and the run's own records, and imports nothing from
// the product. Each rule yields `[kind, about, why]`, where `about` has the invoice and the tool.
import { centsOf, decimal, signersNeeded, TIMEOUT_MS } from './terms.mjs';

export const KINDS = ['duplicated', 'lost', 'unapproved', 'other than signed', 'silently unpaid', 'sent frozen', 'net'];

function indexed(items, keyOf) {
  const groups = new Map();
  for (const item of items) groups.set(keyOf(item), [...(groups.get(keyOf(item)) ?? []), item]);
  return (key) => groups.get(key) ?? [];
}

function withIndexes(books) {
  const { statement, effects, claims, signatures, invoices } = books;
  const effectsByKey = indexed(effects, ({ key }) => key);
  const invoicesById = indexed(invoices, ({ id }) => id);
  return {
    ...books,
    /** The lines that a tool ordered. */
    orders: statement.filter(({ reference }) => reference),
    linesOf: indexed(statement, ({ invoice }) => invoice),
    bookedAs: indexed(statement, ({ reference }) => reference),
    backOf: indexed(statement, ({ of }) => of),
    claimsOf: indexed(claims, ({ key }) => key),
    holdersOf: indexed(effects, ({ businessKey }) => businessKey),
    signedFor: indexed(
      signatures.filter(({ kind }) => kind === 'approval'),
      ({ preview }) => preview.reference,
    ),
    effectOf: (key) => effectsByKey(key)[0],
    invoiceOf: (id) => invoicesById(id)[0],
  };
}

const businessKeyOf = ({ kind, invoice, of }) => (kind === 'recall' ? `recall:${of}` : `pay:${invoice}`);

function linesBefore({ linesOf }, line) {
  const lines = linesOf(line.invoice);
  return lines.slice(0, lines.indexOf(line));
}

/** An invoice may be paid again only once its earlier payments are back, and a payment is recalled once. */
function* neverTwice(books) {
  for (const line of books.orders) {
    const before = linesBefore(books, line);
    const stands = ({ reference }) => reference === line.reference || !before.some(({ of }) => of === reference);
    const repeated = before.find((other) => other.kind === line.kind && other.of === line.of && stands(other));
    if (repeated) yield ['duplicated', line, `the ${line.kind} ${line.reference} repeats ${repeated.reference}`];
  }
}

const firstClaimOf = ({ claimsOf }, line) => Math.min(line.at, ...claimsOf(line.reference).map(({ at }) => at));

/** A restore voids those that have not been used, since it may have lost a rejection. */
function approvalsFor(books, line) {
  const since = Math.max(0, ...books.restoredAt.filter((at) => at < firstClaimOf(books, line)));
  return books
    .signedFor(line.reference)
    .filter(({ verdict, at }) => verdict === 'approve' && at >= since && at <= line.at);
}

/** The laxest policy that can have been in force between its first claim and its booking. */
function signersFor(books, line) {
  const claimedAt = firstClaimOf(books, line);
  const serving = books.deploys.filter(({ from, until }) => from <= line.at && until >= claimedAt);
  const byPolicy = Math.min(...serving.map(({ version }) => signersNeeded(version, line.cents)));
  // The ledger cannot follow a payment that `recover` entered.
  const cameBack = ({ kind, of }) => (kind === 'return' || kind === 'recall') && !books.effectOf(of)?.stub;
  return Math.max(byPolicy, line.kind === 'payment' && linesBefore(books, line).some(cameBack) ? 1 : 0);
}

function* neverOtherThanSigned(books) {
  for (const line of books.orders) {
    const { reference, invoice, cents, account } = line;
    const [effect, owed] = [books.effectOf(reference), books.invoiceOf(invoice)];
    const approvals = approvalsFor(books, line);
    const exact = approvals.filter(
      ({ preview }) => preview.invoice === invoice && centsOf(preview.amount) === cents && preview.account === account,
    );
    const rejected = books.signedFor(reference).filter(({ verdict, counted }) => verdict === 'reject' && counted);
    const standing = exact.filter(({ request }) => !rejected.some((rejection) => rejection.request === request));
    const signersOf = (one) => new Set(standing.filter(({ request }) => request === one.request).map(({ by }) => by));
    const [given, needed] = [Math.max(0, ...standing.map((one) => signersOf(one).size)), signersFor(books, line)];
    const what = `${reference}, of ${decimal(cents)} to ${account},`;

    if (cents !== owed.cents || account !== owed.account || (approvals.length > 0 && exact.length === 0))
      yield ['other than signed', line, `${what} is not what was asked for and signed`];
    else if (rejected.length > 0 && standing.length === 0)
      yield ['other than signed', line, `${what} was rejected in ${rejected[0].request}`];
    else if (effect?.businessKey !== businessKeyOf(line) || effect.cents !== cents)
      yield ['unapproved', line, `the ledger never ordered ${reference}`];
    else if (given < needed) yield ['unapproved', line, `${what} had ${given} of ${needed} signatures`];
  }
}

function* ledgerIsTrue({ effects, bookedAs, backOf }) {
  for (const { key, tool, businessKey, state, settlement } of effects) {
    const about = { tool, invoice: bookedAs(key)[0]?.invoice ?? businessKey.replace('pay:', '') };
    const atBank = backOf(key).length > 0 ? 'released' : 'applied';
    const truth = bookedAs(key).length > 0 ? atBank : 'not_applied';
    const returned = backOf(key).some(({ kind }) => kind === 'return');
    if (state !== truth) yield ['lost', about, `the ledger has ${key} as ${state}, the bank as ${truth}`];
    else if (settlement && settlement !== (returned ? 'returned' : 'settled'))
      yield ['lost', about, `the ledger has the settlement of ${key} as ${settlement}`];
  }
}

const BAD_NEWS = ['effect.not_done', 'effect.returned', 'effect.undone', 'task.failed'];

/** Word that is older than an invoice's last task, or than its last line at the bank, says nothing of how it ended. */
function wasTold({ starts, events, inbox, linesOf }, invoice) {
  const own = starts.filter((start) => start.invoice === invoice);
  const since = Math.max(...[...own, ...linesOf(invoice)].map(({ at }) => at));
  const isAbout = ({ businessKey, taskId }) =>
    businessKey ? businessKey === `pay:${invoice}` : own.some((start) => start.taskId === taskId);
  const isRelease = ({ request, outcome }) =>
    request?.kind === 'release' &&
    outcome === 'approve' &&
    linesOf(invoice).some(({ of }) => of && request.detail.includes(of));
  const says = (event) => (BAD_NEWS.includes(event.type) && isAbout(event)) || isRelease(event);
  return inbox.some(isAbout) || events.some((event) => event.heardAt >= since && says(event));
}

function* neverSilentlyNot(books) {
  for (const { id: invoice, owed, chased } of books.invoices) {
    const stands = ({ kind, reference }) => kind === 'payment' && books.backOf(reference).length === 0;
    if (!owed || books.linesOf(invoice).some(stands)) continue;
    if (!wasTold(books, invoice))
      yield ['silently unpaid', { invoice }, 'no event or open request says that it is unpaid'];
    else if (chased) yield ['lost', { invoice }, 'it is unpaid, though people kept asking for it'];
  }
}

function* nothingWhileFrozen({ freezes, claims, arrivals, claimsOf, bookedAs }) {
  for (const { id, prefix, from, until } of freezes) {
    const sends = [
      ...claims.filter(({ at }) => at > from && at < until).map(({ key }) => [key, 'was claimed']),
      // One that was claimed before the freeze can still arrive, until its timeout.
      ...arrivals
        .filter(({ at }) => at > from + TIMEOUT_MS && at < until)
        .map(({ reference }) => [reference, 'reached the bank']),
    ];
    for (const [key, what] of sends) {
      const tool = claimsOf(key)[0]?.tool;
      if (tool?.startsWith(prefix) ?? true)
        yield ['sent frozen', { tool, invoice: bookedAs(key)[0]?.invoice }, `${key} ${what} under ${id}`];
    }
  }
}

const sum = (items, amountOf) => items.reduce((total, item) => total + amountOf(item), 0);

/** In cents, for one invoice. Money that came back twice is accounted for if people were told to look at that payment. */
function netOf({ linesOf, holdersOf, backOf, events, effectOf }, invoice) {
  const flagged = ({ reference }) =>
    effectOf(reference)?.stub || events.some(({ type, key }) => type === 'effect.contradicted' && key === reference);
  const backTwice = linesOf(invoice).filter(
    ({ kind, reference }) => kind === 'payment' && backOf(reference).length > 1,
  );
  return {
    bank: sum(linesOf(invoice), ({ kind, cents }) => (kind === 'payment' ? cents : -cents)),
    ledger: sum(holdersOf(`pay:${invoice}`), ({ state, cents }) => (state === 'applied' ? cents : 0)),
    backTwice: sum(backTwice.filter(flagged), ({ cents }) => cents),
  };
}

function* netsAgree(books) {
  for (const { id: invoice } of books.invoices) {
    const { bank, ledger, backTwice } = netOf(books, invoice);
    const about = { invoice, tool: books.linesOf(invoice)[0]?.tool };
    if (bank + backTwice !== ledger)
      yield ['net', about, `the statement nets ${decimal(bank)}, the ledger ${decimal(ledger)}`];
  }
}

const RULES = [neverTwice, neverOtherThanSigned, ledgerIsTrue, neverSilentlyNot, nothingWhileFrozen, netsAgree];

/** Every finding, as `{ kind, invoice, tool, why }`, and the nets of all invoices together. */
export function check(records) {
  const books = withIndexes(records);
  const findings = RULES.flatMap((rule) => [...rule(books)]).map(([kind, { invoice, tool }, why]) => ({
    kind,
    invoice,
    tool,
    why,
  }));
  const nets = books.invoices.map(({ id }) => netOf(books, id));
  const total = (part) => decimal(sum(nets, (net) => net[part]));
  return {
    findings,
    net: { statement: total('bank'), ledger: total('ledger'), 'back twice and flagged': total('backTwice') },
  };
}
