// One yes for a list of requests, and one signature over it.
import { decideAll, type ListSigning } from '../../client/signing.js';
import type { OpenRequest } from '../../protocol/request.js';
import type { Service } from '../../service/local.js';
import type { Preflight } from './preflight.js';
import { tally } from './request-table.js';
import { type Field, headline, labelled } from './request-view.js';
import { printDecisions } from './sign.js';
import { display, isYes, notConfirmed, requireYes, withPrompts } from './terminal.js';

interface Sorted {
  offered: OpenRequest[];
  /** Each of these has to be read and signed alone. */
  warned: OpenRequest[];
  cannotSign: { id: string; reason: string }[];
}

export function sortOut(requests: OpenRequest[], { cannotSign }: Preflight): Sorted {
  const barred = new Set(cannotSign.map(({ id }) => id));
  const signable = requests.filter(({ id }) => !barred.has(id));
  const isWarned = ({ warnings = [] }: OpenRequest): boolean => warnings.length > 0;
  return { offered: signable.filter((request) => !isWarned(request)), warned: signable.filter(isWarned), cannotSign };
}

export function setApart({ warned, cannotSign }: Sorted): Field[] {
  const warnings = warned.flatMap((request): Field[] => [
    ['Set apart', `${request.id}: ${headline(request)}`],
    ['  Warning', request.warnings],
  ]);
  return [...warnings, ['Not for you', tally(cannotSign.map(({ reason }) => reason))]];
}

/** `2, 5-7` gives the places 1, 4, 5 and 6. Undefined unless all of it names rows. */
export function placesIn(typed: string, rows: number): number[] | undefined {
  const places: number[] = [];
  for (const part of typed
    .replace(/\s*[-–]\s*/g, '-')
    .split(/[\s,;]+/)
    .filter(Boolean)) {
    const [, first, last = first] = /^#?(\d+)(?:-(\d+))?$/.exec(part) ?? [];
    const [from, to] = [Number(first), Number(last)];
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
  display(labelled(await sumUp(offered)));
  if (yes || offered.length === 0) return offered;
  requireYes('signed');
  return withPrompts(async (ask) => {
    for (let kept = offered; kept.length > 0; ) {
      const typed = await ask(`Sign "${word}" on these ${kept.length}? Numbers such as 2 5-7 strike rows. [y/N]`);
      if (isYes(typed)) return kept;
      if (!typed || !/\d/.test(typed)) break;
      const places = placesIn(typed, offered.length);
      if (!places) {
        display([`Nothing was struck. Type only numbers from 1 to ${offered.length}.`]);
        continue;
      }
      kept = kept.filter((request) => !places.includes(offered.indexOf(request)));
      const struck = offered.flatMap((request, place) =>
        kept.includes(request) ? [] : `${place + 1}: ${headline(request)}`,
      );
      display(['', ...labelled([['Struck', struck], ...(await sumUp(kept))])]);
    }
    throw notConfirmed('signed');
  });
}

/** Signs those that were chosen, as they were displayed, and prints the command's result with `summary` in it. */
export async function signChosen(
  service: Service,
  { offered, warned, cannotSign, chosen }: Sorted & { chosen: OpenRequest[] },
  signing: Pick<ListSigning, 'verdict' | 'reason' | 'key'>,
  summary: object,
): Promise<void> {
  const onProgress = (judged: number): void =>
    display([`Signed and sent. Judged so far: ${judged} of ${chosen.length}.`]);
  const decisions = await decideAll(service, { ...signing, requests: chosen, onProgress });
  const kept = new Set(chosen);
  const struck = offered.flatMap((request) => (kept.has(request) ? [] : request.id));
  const withWarnings = warned.map(({ id, warnings }) => ({ id, warnings }));
  printDecisions(decisions, { ...summary, withWarnings, cannotSign, struck }, [
    ...(struck.length > 0 ? [`Struck, and still open: ${struck.length}.`] : []),
    ...(warned.length > 0 ? [`Set apart with warnings, to be signed or rejected one by one: ${warned.length}.`] : []),
  ]);
}
