// One yes for a list of requests, and one signature over it.
import { decideAll, type ListSigning } from '../../client/signing.js';
import { type Total, totalsOf } from '../../protocol/decision.js';
import { formatMoney } from '../../protocol/money.js';
import type { OpenRequest } from '../../protocol/request.js';
import type { PayeeGroup, Review } from '../../protocol/review.js';
import type { Service } from '../../service/local.js';
import { withProgress } from '../output.js';
import { counted, requestTable, tally } from './request-table.js';
import { describeRequest, type Field, headline, labelled } from './request-view.js';
import { printDecisions } from './sign.js';
import { display, isYes, notConfirmed, requireYes, screen, withPrompts } from './terminal.js';

/** A limit by payee may have a line for each, and they must not push the totals off the screen. */
const LIMITS_IN_SUMMARY = 3;

const sumOf = (totals: Total[]): string => totals.map(formatMoney).join(' + ') || 'no amount';

const rowsOf = ({ offered }: Review): Map<OpenRequest, number> =>
  new Map(offered.map((request, place) => [request, place + 1]));

/** What the list covers and should be looked at, with the rows to strike. */
function pointedAt(review: Review): Field[] {
  const { newPayees, severalAccounts, sharedKeys, overLimits } = review.toCheck;
  const rows = rowsOf(review);
  const payeeLine = ({ payee, account, requests, totals }: PayeeGroup): string => {
    const first = rows.get(requests[0] as OpenRequest) ?? 0;
    const span = requests.length > 1 ? `${first}-${first + requests.length - 1}` : first;
    return `#${span} ${payee}, ${account}: ${sumOf(totals)}`;
  };
  const keyLines = sharedKeys.map(
    ({ key, requests }) => `${requests.map((request) => `#${rows.get(request)}`).join(' and ')}: ${key}`,
  );
  return [
    ['New payees', newPayees.map(payeeLine)],
    ...severalAccounts.map((groups): Field => ['Two accounts', groups.map(payeeLine)]),
    ['Done once', keyLines],
    ['Over a limit', overLimits.length > LIMITS_IN_SUMMARY ? tally(overLimits) : null],
  ];
}

function setApart({ leftOut: { alone, cannotSign } }: Review): Field[] {
  const warnings = alone.flatMap(({ request, reasons }): Field[] => [
    ['Set apart', `${request.id}: ${headline(request)}`],
    ['  Warning', reasons],
  ]);
  return [['Not for you', tally(cannotSign.map(({ reason }) => reason))], ...warnings];
}

/** The table, and then each exception, since a terminal shows the end. With `full`, a long line wraps. */
export function showList(review: Review, full: boolean | undefined, about: Field[], undone: Field[] = []): void {
  const { lines, legend } = requestTable(review, (!full && screen().columns) || Infinity);
  const blocks = [
    lines,
    labelled([...legend, ...about]),
    labelled([...pointedAt(review), ...setApart(review), ...undone]),
  ];
  display(blocks.flatMap((block) => (block.length > 0 ? [...block, ''] : [])));
}

const phrases = (parts: (string | false)[]): string[] => parts.filter((part) => part !== false);

/**
 * A few lines that count every exception, so that none can scroll away from the question. `listed` is what was displayed,
 * and `kept` is that without the rows that were struck.
 */
export function summaryOf(listed: Review, kept: Review, alsoLeftOut: (string | false)[] = []): Field[] {
  const { alone, cannotSign } = listed.leftOut;
  const { newPayees, severalAccounts, sharedKeys, largest, overLimits } = kept.toCheck;
  const rows = rowsOf(listed);
  const toNewPayees = totalsOf(newPayees.flatMap(({ requests }) => requests));
  const struck = listed.offered.length - kept.offered.length;
  const leftOut = [
    alone.length > 0 && `${alone.length} set apart, for ${sumOf(totalsOf(alone.map(({ request }) => request)))}`,
    cannotSign.length > 0 && `${cannotSign.length} not for you`,
    struck > 0 && `${struck} struck`,
    ...alsoLeftOut,
  ];
  const toCheck = [
    newPayees.length > 0 && `${counted(newPayees.length, 'new payee')}, for ${sumOf(toNewPayees)}`,
    severalAccounts.length > 0 && `${counted(severalAccounts.length, 'payee')} with two accounts or more`,
    sharedKeys.length > 0 && `${counted(sharedKeys.length, 'business key')} listed twice or more, and done once`,
  ];
  const standOut = kept.offered.length > largest.length ? largest : [];
  return [
    ['Left out', phrases(leftOut).join('; ') || null],
    ['Check above', phrases(toCheck)],
    ['Largest', standOut.map((request) => `#${rows.get(request)} ${headline(request)}`)],
    ['Total', kept.totals.map((total) => `${formatMoney(total)} in ${total.requests} of them`)],
    ['No amount', kept.withoutAmount > 0 ? String(kept.withoutAmount) : null],
    ['Over a limit', overLimits.length > LIMITS_IN_SUMMARY ? `${overLimits.length} times. See above.` : overLimits],
  ];
}

/** `2, 5-7` gives the places 1, 4, 5 and 6. Undefined unless all of it names rows. */
export function placesIn(typed: string, rows: number): number[] | undefined {
  const places: number[] = [];
  const parts = typed.replace(/\s*[-–]\s*/g, '-').split(/[\s,;]+/);
  for (const part of parts.filter(Boolean)) {
    const [, first, last = first] = /^#?(\d+)(?:-(\d+))?$/.exec(part) ?? [];
    const from = Number(first);
    const to = Number(last);
    if (!(from >= 1 && from <= to && to <= rows)) return undefined;
    for (let number = from; number <= to; number++) places.push(number - 1);
  }
  return places.length > 0 ? places : undefined;
}

/** Asks until the signer says yes to what they have not struck. `sumUp` gives what must be read last, each time. */
export async function choose(
  offered: OpenRequest[],
  word: string,
  yes: boolean | undefined,
  sumUp: (kept: OpenRequest[]) => Field[] | Promise<Field[]>,
): Promise<OpenRequest[]> {
  let summary = labelled(await sumUp(offered));
  display(summary);
  if (yes || offered.length === 0) return offered;
  requireYes('signed');
  const struck = new Set<number>();
  return withPrompts(async (ask) => {
    for (let kept = offered; kept.length > 0; ) {
      const typed = await ask(
        `Sign "${word}" on these ${kept.length}? "2 5-7" strikes rows, "show 2" opens one. [y/N]`,
      );
      if (isYes(typed)) return kept;
      if (!typed || !/\d|^show/i.test(typed)) break;
      const numbers = typed.replace(/^show/i, '');
      const places = placesIn(numbers, offered.length);
      if (!places) {
        display([`Nothing was struck. Type only numbers from 1 to ${offered.length}.`]);
      } else if (numbers !== typed) {
        const opened = places.flatMap((place) => ['', ...describeRequest(offered[place] as OpenRequest)]);
        display([...opened, '', ...summary]);
      } else {
        for (const place of places) struck.add(place);
        kept = offered.filter((_, place) => !struck.has(place));
        const lines = offered.flatMap((request, place) =>
          struck.has(place) ? `#${place + 1} ${request.id}: ${headline(request)}` : [],
        );
        summary = labelled(await sumUp(kept));
        display(['', ...labelled([['Struck', lines]]), '', ...summary]);
      }
    }
    throw notConfirmed('signed');
  });
}

/** Signs those that were chosen, as they were displayed, and prints the command's result with `summary` in it. */
export async function signChosen(
  service: Service,
  { offered, leftOut: { alone, cannotSign } }: Review,
  signing: Pick<ListSigning, 'requests' | 'verdict' | 'reason' | 'key'>,
  summary: object = {},
): Promise<void> {
  const { requests } = signing;
  const decisions = await withProgress(`Signing ${requests.length}`, (say) =>
    decideAll(service, { ...signing, onProgress: (judged) => say(`Sent. Judged: ${judged} of ${requests.length}`) }),
  );
  const kept = new Set(requests);
  const struck = offered.flatMap((request) => (kept.has(request) ? [] : request.id));
  const withWarnings = alone.map(({ request: { id }, reasons }) => ({ id, warnings: reasons }));
  printDecisions(decisions, { ...summary, totals: totalsOf(requests), withWarnings, cannotSign, struck }, [
    ...(struck.length > 0 ? [`Struck, and still open: ${struck.length}.`] : []),
    ...(alone.length > 0 ? [`Set apart, to be signed or rejected one by one: ${alone.length}.`] : []),
  ]);
}
