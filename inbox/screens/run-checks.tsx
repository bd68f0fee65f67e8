// What a signer of a run must know beside its payments: the exceptions among them, and what the run has left undone.
import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { totalsOf } from '../../protocol/decision.js';
import { gapsIn, type Task } from '../../protocol/gaps.js';
import { groupBy } from '../../protocol/groups.js';
import type { OpenRequest } from '../../protocol/request.js';
import type { Review } from '../../protocol/review.js';
import { visible } from '../../protocol/text.js';
import type { Output } from '../../service/table.js';
import { pagesOf, split } from '../door.js';
import { Await, useLoaded } from '../loading.js';
import { Banner, List, Row, Section, Tag } from '../parts.js';
import { amountOf, count, dotted, money, number, prose, referenceOf, remarksOn, titleOf } from '../words.js';
import { progressOf, statusOf } from './task.js';

const FIRST_SHOWN = 4;

const linkTo = ({ id }: OpenRequest) => ({ name: 'request', id }) as const;

interface Checking {
  review: Review;
  usualTool?: string;
  isStruck(request: OpenRequest): boolean;
}

function checksOf({ review: { toCheck, offered, totals }, usualTool, isStruck }: Checking): JSX.Element[] {
  const { severalAccounts, sharedKeys, largest, newPayees } = toCheck;
  const leftOut = (requests: OpenRequest[]): JSX.Element | false => requests.every(isStruck) && <Tag>Left out</Tag>;
  const sizes = new Map<unknown, number>(totals.map(({ currency, requests }) => [currency, requests]));
  const remarked = groupBy(offered, (request) => dotted(...remarksOn(request, usualTool)));
  remarked.delete('');
  return [
    ...[...remarked].map(([remarks, requests]) => {
      const only = requests.length === 1 ? requests[0] : undefined;
      return (
        <Row
          key={`remarked ${remarks}`}
          title={only ? titleOf(only) : `${number(requests.length)} like this`}
          detail={only ? referenceOf(only) : 'Search for these words below to see them.'}
          amount={totalsOf(requests).map(money)}
          to={only && linkTo(only)}
        >
          <Tag tone="warn">{remarks}</Tag>
          {leftOut(requests)}
        </Row>
      );
    }),
    ...severalAccounts.map((groups) => (
      <Row
        key={groups[0]?.requests[0]?.id}
        title={visible(groups[0]?.payee ?? '')}
        detail={groups.map(({ account }) => visible(account ?? '')).join(', ')}
      >
        <Tag tone="warn">Paid at several accounts</Tag>
      </Row>
    )),
    ...sharedKeys.map(({ key, requests }) => (
      <Row key={key} title={visible(key)} detail={`It is listed ${requests.length} times, and is paid once at most.`}>
        <Tag tone="warn">Listed twice</Tag>
      </Row>
    )),
    ...largest
      .filter(({ amount }) => (sizes.get(amount?.currency) ?? 0) > 1)
      .map((request) => (
        <Row
          key={request.id}
          title={titleOf(request)}
          detail={referenceOf(request)}
          amount={amountOf(request)}
          to={linkTo(request)}
        >
          <Tag>Largest payment</Tag>
          {leftOut([request])}
        </Row>
      )),
    ...newPayees.map(({ payee, account, totals, requests }) => (
      <Row
        key={`new ${requests[0]?.id}`}
        title={visible(payee ?? '')}
        detail={visible(account ?? '')}
        amount={totals.map(money)}
        to={requests[0] && linkTo(requests[0])}
      >
        <Tag tone="warn">New payee</Tag>
        {leftOut(requests)}
      </Row>
    )),
  ];
}

export function Exceptions(checking: Checking): JSX.Element {
  const { review } = checking;
  const { alone, cannotSign } = review.leftOut;
  const checks = checksOf(checking);
  return (
    <>
      {review.toCheck.overLimits.map((text) => (
        <Banner key={text} tone="warn" title="Over a limit">
          {prose(text)}
        </Banner>
      ))}
      {[...groupBy(cannotSign, ({ reason }) => reason)].map(([reason, { length }]) => (
        <Banner key={reason} tone="plain" title={`${count(length, 'payment')} not for you to sign`}>
          {prose(reason)}
        </Banner>
      ))}
      {alone.length > 0 && (
        <Section
          title={`Set apart (${number(alone.length)})`}
          hint="These are not in the total. Read and sign each by itself."
        >
          <List items={alone} first={FIRST_SHOWN}>
            {({ request, reasons }) => (
              <Row
                title={titleOf(request)}
                detail={prose(reasons.join(' '))}
                amount={amountOf(request)}
                to={linkTo(request)}
              >
                <Tag tone="warn">{count(reasons.length, 'warning')}</Tag>
              </Row>
            )}
          </List>
        </Section>
      )}
      {checks.length > 0 && (
        <Section
          title={`Worth a look (${number(checks.length)})`}
          hint="These are in the total, unless you leave them out."
        >
          <List items={checks} first={FIRST_SHOWN}>
            {(row) => row}
          </List>
        </Section>
      )}
    </>
  );
}

interface RunProps {
  tenant: string;
  batch: string;
  requests: OpenRequest[];
  tally: Output<'getBatch'>;
}

async function gapRows({ tenant, batch, requests }: RunProps): Promise<JSX.Element[]> {
  const tasks: Task[] = [];
  for await (const page of pagesOf('listTasks', { batch, effects: 'true', skipAsking: 'true' }, tenant))
    tasks.push(...page.map((task) => ({ ...task, effects: task.effects ?? [] })));
  const { notDone, tasksNotDone, notReady } = gapsIn(tasks, requests);
  const row = (id: string, detail: string, amount?: string): JSX.Element => (
    <Row title={visible(split(id).id)} detail={detail} amount={amount} to={{ name: 'request', id }} />
  );
  const listed = new Set(notDone.map(({ taskId }) => taskId));
  return [
    ...notDone.map((effect) =>
      row(effect.taskId, statusOf(effect)[0], effect.amount ? money(effect.amount) : undefined),
    ),
    ...tasksNotDone.filter(({ taskId }) => !listed.has(taskId)).map(({ taskId, reason }) => row(taskId, prose(reason))),
    ...notReady.map((task) => row(task.taskId, progressOf(task))),
  ];
}

function Gaps(run: RunProps): JSX.Element {
  return (
    <Await loaded={useLoaded(() => gapRows(run))}>
      {(rows) =>
        rows.length > 0 ? <List items={rows}>{(row) => row}</List> : <p class="hint">Nothing else is unpaid.</p>
      }
    </Await>
  );
}

const SUMS = [
  ['paid', 'Paid'],
  ['paidBefore', 'Paid earlier'],
  ['waiting', 'Approved, not sent yet'],
  ['inDoubt', 'Being sent, or unknown'],
  ['notDone', 'Not paid'],
] as const;

/** The tasks of the run that ask for no signature. Listing them means reading every task, so it waits to be asked for. */
export function Rest(run: RunProps): JSX.Element | null {
  const [isOpen, setOpen] = useState(false);
  const { counts, totals } = run.tally;
  if (counts.tasks === counts.asking) return null;
  const sums = SUMS.map(([field, title]) => ({
    title,
    amount: totals.filter((each) => Number(each[field]) > 0).map((each) => money({ ...each, value: each[field] })),
  }));
  const others = [
    { title: 'Still being prepared', amount: counts.queued + counts.preparing },
    { title: 'Failed, cancelled or refused', amount: counts.failed + counts.cancelled + counts.refused },
  ];
  const rows = [
    ...sums.filter(({ amount }) => amount.length > 0),
    ...others.filter(({ amount }) => amount > 0).map(({ title, amount }) => ({ title, amount: count(amount, 'item') })),
  ];
  return (
    <Section title={`The rest of this run (${number(counts.tasks - counts.asking)})`}>
      <ul class="card list">
        {rows.map((row) => (
          <Row key={row.title} {...row} />
        ))}
        <li>
          <button type="button" class="more" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
            {isOpen ? 'Hide' : 'List'} what is not paid
          </button>
        </li>
      </ul>
      {isOpen && <Gaps {...run} />}
    </Section>
  );
}
