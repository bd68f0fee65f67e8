// The cash that is needed by day, what waits and why, and what became of what this person signed.
import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { groupBy } from '../../protocol/groups.js';
import { fromMinor, toMinor } from '../../protocol/money.js';
import { visible } from '../../protocol/text.js';
import type { Output } from '../../service/table.js';
import { call } from '../door.js';
import { Await, REFRESH_MS, useLoaded } from '../loading.js';
import { Empty, List, Row, Search, Section, Sum, Tag, type Tone } from '../parts.js';
import { count, day, dotted, money, toolName } from '../words.js';
import { waitWords } from './task.js';

type Day = Output<'getUpcoming'>['days'][number];
type SignedItem = Output<'listSigned'>['signed'][number];

const DAYS_CHARTED = 14;

/** Noon is on the same day in every zone that the clock may change to. */
const dateOf = (isoDay: string): Date => new Date(`${isoDay}T12:00`);

function sumOf(days: Day[], currency: string, ...fields: ('signed' | 'unsigned')[]): string {
  const minors = days.flatMap((each) => fields.map((field) => toMinor({ value: each[field], currency })));
  return fromMinor(
    minors.reduce((sum, minor) => sum + minor, 0n),
    currency,
  ).value;
}

/** A column for each of the next days, and one for all that is later. */
function columnsOf(days: Day[]): { name: string; mark: string; days: Day[] }[] {
  const columns = Array.from({ length: DAYS_CHARTED }, (_, ahead) => {
    const date = new Date();
    date.setDate(date.getDate() + ahead);
    return { name: day(date), mark: String(date.getDate()), iso: date.toLocaleDateString('sv') };
  });
  const placeOf = (each: Day): number => columns.findIndex(({ iso }) => each.day <= iso);
  const placed = groupBy(days, placeOf);
  const later = placed.has(-1) ? [{ name: 'Later', mark: '›', days: placed.get(-1) ?? [] }] : [];
  return [...columns.map((column, place) => ({ ...column, days: placed.get(place) ?? [] })), ...later];
}

function Chart({ currency, days }: { currency: string; days: Day[] }): JSX.Element {
  const shown = (some: Day[], ...fields: ('signed' | 'unsigned')[]): string =>
    money({ value: sumOf(some, currency, ...fields), currency });
  const size = (some: Day[], ...fields: ('signed' | 'unsigned')[]): number => Number(sumOf(some, currency, ...fields));
  const columns = columnsOf(days);
  const highest = columns.reduce((a, b) =>
    size(b.days, 'signed', 'unsigned') > size(a.days, 'signed', 'unsigned') ? b : a,
  );
  const most = size(highest.days, 'signed', 'unsigned') || 1;
  return (
    <figure class="card padded hero">
      <p class="quiet">Cash needed in {currency}</p>
      <Sum>{shown(days, 'signed', 'unsigned')}</Sum>
      <figcaption class="legend">
        <span class="signed">{shown(days, 'signed')} approved</span>
        <span class="unsigned">{shown(days, 'unsigned')} to approve</span>
      </figcaption>
      <p class="peak">{dotted(shown(highest.days, 'signed', 'unsigned'), highest.name)}</p>
      <div class="chart" aria-hidden="true">
        {columns.map(({ name, mark, days: own }) => (
          <div key={name} title={dotted(name, shown(own, 'signed', 'unsigned'))}>
            <div class="bar">
              {(['unsigned', 'signed'] as const)
                .filter((field) => size(own, field) > 0)
                .map((field) => (
                  <i key={field} class={field} style={{ height: `${(100 * size(own, field)) / most}%` }} />
                ))}
            </div>
            {mark}
          </div>
        ))}
      </div>
    </figure>
  );
}

function Waiting({ days }: { days: Day[] }): JSX.Element {
  const [query, setQuery] = useState('');
  const found = [...groupBy(days, (each) => each.day)].map(([isoDay, own]) => ({
    isoDay,
    total: own.map((each) => money({ ...each, value: sumOf([each], each.currency, 'signed', 'unsigned') })).join('\n'),
    payments: own
      .flatMap(({ payments = [] }) => payments)
      .filter(({ payee, businessKey, batch, amount }) =>
        [payee, businessKey, batch, amount.value].join('\n').toLowerCase().includes(query),
      ),
  }));
  const matching = found.filter(({ payments }) => payments.length > 0);
  return (
    <Section title="Waiting to be paid" hint="Open a payment to reject it. You can until it is sent.">
      <Search label="Search payee, reference or amount" onSearch={setQuery} />
      {matching.length === 0 && <p class="hint">No payment matches.</p>}
      {matching.map(({ isoDay, total, payments }, place) => (
        <details key={isoDay} class="card day" open={place === 0 || query !== ''}>
          <summary>
            {day(dateOf(isoDay))}
            <span class="hint">{count(payments.length, 'payment')}</span>
            <span class="amount">{total}</span>
          </summary>
          <List items={payments} first={5}>
            {({ taskId, requestId, tool, payee, businessKey, batch, amount, signed, waitsFor }) => (
              <Row
                title={payee ? visible(payee) : toolName(tool)}
                detail={visible(dotted(businessKey, batch))}
                amount={money(amount)}
                to={{ name: 'request', id: requestId ?? taskId }}
              >
                {signed && <Tag tone="good">Approved</Tag>}
                <Tag tone={['frozen', 'limit', 'breaker'].includes(waitsFor) ? 'warn' : 'plain'}>
                  {waitWords(waitsFor)}
                </Tag>
              </Row>
            )}
          </List>
        </details>
      ))}
    </Section>
  );
}

const FATES: Record<SignedItem['fate'], [words: string, tone: Tone]> = {
  open: ['Waits for other signers', 'plain'],
  waiting: ['Not sent yet', 'plain'],
  in_doubt: ['Being sent, or unknown', 'warn'],
  sent: ['Sent, not settled yet', 'good'],
  done: ['Done', 'good'],
  done_before: ['Done earlier', 'good'],
  returned: ['Came back', 'bad'],
  undone: ['Reversed', 'warn'],
  rejected: ['Rejected', 'bad'],
  replaced: ['Changed, and asked again', 'warn'],
  not_done: ['Not done', 'bad'],
};

function SignedRow({ item, tenant }: { item: SignedItem; tenant: string }): JSX.Element {
  const { batch, fate, requestId, payee, tool, total, signedAt } = item;
  const [words, tone] = FATES[fate] ?? [toolName(fate), 'plain'];
  const isRun = batch !== null && item.count > 1;
  return (
    <Row
      title={isRun ? visible(batch) : visible(payee ?? toolName(tool))}
      detail={dotted(
        isRun && count(item.count, total ? 'payment' : 'item'),
        !isRun && payee && toolName(tool),
        `signed ${day(signedAt)}`,
      )}
      amount={total ? money(total) : undefined}
      to={isRun ? { name: 'run', tenant, batch } : { name: 'request', id: requestId }}
    >
      <Tag tone={tone}>{fate === 'done' && total ? 'Paid' : words}</Tag>
    </Row>
  );
}

export function Upcoming({ tenant }: { tenant: string }): JSX.Element {
  const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
  const upcoming = useLoaded(() => call('getUpcoming', { timeZone, payments: 'true' }, tenant), 3 * REFRESH_MS);
  const history = useLoaded(() => call('listSigned', {}, tenant), 3 * REFRESH_MS);
  return (
    <>
      <Await loaded={upcoming}>
        {({ days }) =>
          days.length === 0 ? (
            <Empty icon="upcoming" title="No payment is waiting" />
          ) : (
            <>
              {[...groupBy(days, ({ currency }) => currency)].map(([currency, own]) => (
                <Chart key={currency} currency={currency} days={own} />
              ))}
              <Waiting days={days} />
            </>
          )
        }
      </Await>
      <Section title="What you approved" hint="In the last 30 days.">
        <Await loaded={history}>
          {({ signed }) =>
            signed.length === 0 ? (
              <p class="card padded quiet">Nothing yet.</p>
            ) : (
              <List items={signed}>{(item) => <SignedRow item={item} tenant={tenant} />}</List>
            )
          }
        </Await>
      </Section>
    </>
  );
}
