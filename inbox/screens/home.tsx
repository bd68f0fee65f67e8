// What the approver still owes, the most urgent first.

import type { JSX } from 'preact';
import { groupBy } from '../../protocol/groups.js';
import type { OpenRequest } from '../../protocol/request.js';
import { KINDS, kindNamed, OTHER_DECISIONS } from '../../protocol/request-kinds.js';
import { visible } from '../../protocol/text.js';
import type { Output } from '../../service/table.js';
import { call } from '../door.js';
import { Await, REFRESH_MS, useLoaded } from '../loading.js';
import { Empty, Heading, List, Row, Section, Tag } from '../parts.js';
import { amountOf, count, dotted, kindOf, money, number, referenceOf, timeLeft, titleOf, toolName } from '../words.js';

/** The most urgent first. A heading that is not named here comes after these. */
const FIRST = [KINDS.unknown_outcome, KINDS.approval, KINDS.mandate, KINDS.question];
const SECTIONS = new Set([...FIRST, ...Object.values(KINDS)].map(({ section }) => section));

export function Deadline({ deadline }: { deadline: string | null }): JSX.Element | null {
  if (deadline === null) return null;
  const { text, isShort } = timeLeft(deadline);
  return <Tag tone={isShort ? 'bad' : 'plain'}>{text}</Tag>;
}

function RequestRow({ request, company }: { request: OpenRequest; company?: boolean }): JSX.Element {
  const { id, tenant, warnings = [], newPayee, deadline, businessKey, tool } = request;
  const isAction = request.kind === 'approval' && request.payee && !request.undo;
  const detail = dotted(
    company && visible(tenant),
    isAction && tool ? toolName(tool) : kindOf(request),
    businessKey !== null && referenceOf(request),
  );
  return (
    <Row title={titleOf(request)} detail={detail} amount={amountOf(request)} to={{ name: 'request', id }}>
      {warnings.length > 0 && <Tag tone="warn">{count(warnings.length, 'warning')}</Tag>}
      {newPayee && <Tag>New payee</Tag>}
      <Deadline deadline={deadline} />
    </Row>
  );
}

const soonestFirst = <Item extends { deadline: string | null }>(items: Item[]): Item[] =>
  items.toSorted((a, b) => (a.deadline ?? '9999').localeCompare(b.deadline ?? '9999'));

function Owed({ runs, requests, more }: Output<'getInbox'>): JSX.Element {
  if (runs.length + requests.length === 0) {
    return (
      <Empty icon="check" title="Nothing is waiting for you">
        <p>Whatever needs your signature will appear here.</p>
      </Empty>
    );
  }
  const company = new Set([...runs, ...requests].map(({ tenant }) => tenant)).size > 1;
  const sections = groupBy(soonestFirst(requests), ({ kind }) => kindNamed(kind)?.section ?? OTHER_DECISIONS);
  return (
    <>
      {runs.length > 0 && (
        <Section title="Payment runs">
          <List items={soonestFirst(runs)}>
            {({ tenant, batch, requests: owed, warned, totals, deadline }) => (
              <Row
                title={visible(batch)}
                detail={dotted(company && visible(tenant), count(owed, 'payment'))}
                amount={totals.map(money)}
                to={{ name: 'run', tenant, batch }}
              >
                {warned > 0 && <Tag tone="warn">{number(warned)} with a warning</Tag>}
                <Deadline deadline={deadline} />
              </Row>
            )}
          </List>
        </Section>
      )}
      {[...SECTIONS]
        .filter((title) => sections.has(title))
        .map((title) => (
          <Section key={title} title={title}>
            <List items={sections.get(title) ?? []}>
              {(request) => <RequestRow request={request} company={company} />}
            </List>
          </Section>
        ))}
      {more > 0 && <p class="hint">{count(more, 'newer request')} will appear as you work through these.</p>}
    </>
  );
}

export function Home(): JSX.Element {
  const loaded = useLoaded(() => call('getInbox', {}), REFRESH_MS);
  const { runs = [], requests = [], more = 0 } = loaded.value ?? {};
  const waiting = runs.length + requests.length + more;
  return (
    <>
      <Heading title="Inbox">{waiting > 0 && <Tag tone="good">{number(waiting)} waiting for you</Tag>}</Heading>
      <Await loaded={loaded}>{(inbox) => <Owed {...inbox} />}</Await>
    </>
  );
}
