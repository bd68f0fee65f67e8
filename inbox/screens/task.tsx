// What a task has done and waits for, and the tasks that it belongs with.
import type { JSX } from 'preact';
import type { Effect, TaskStatus, Wait } from '../../protocol/task.js';
import { visible } from '../../protocol/text.js';
import { call, split } from '../door.js';
import { Await, REFRESH_MS, useLoaded } from '../loading.js';
import { List, Row, Section, Tag, type Tone } from '../parts.js';
import { count, dotted, money, number, prose, toolName, wordIn } from '../words.js';

const WAITS = {
  approval: 'Needs signatures',
  not_before: 'Waits for its date',
  frozen: 'Held by a freeze',
  limit: 'Held by a limit',
  breaker: 'Held while the bank is failing',
  blocked: 'Waits for an earlier payment',
  settlement: 'Waits for the bank',
  pending: 'Waits for the bank',
  rate_limited: 'Waits for the bank',
  unknown_outcome: 'Outcome unknown',
  question: 'Needs an answer',
  children: 'Waits for its parts',
  worker: 'Waits for the server',
  'its turn': 'About to go',
};

export const waitWords = (what: string): string => wordIn(WAITS, what);

export function progressOf({ status, waitingFor = [] }: Pick<TaskStatus, 'status' | 'waitingFor'>): string {
  const [wait] = waitingFor;
  return wait ? waitWords(wait.hold ?? wait.what) : toolName(status);
}

export function statusOf({ status, approved, settlement, amount }: Effect): [words: string, tone: Tone] {
  switch (status) {
    case 'applied':
      return [settlement === 'pending' ? 'Sent, not settled yet' : amount ? 'Paid' : 'Done', 'good'];
    case 'replayed':
      return ['Done earlier', 'good'];
    case 'proposed':
      return [approved ? 'Approved, not sent yet' : 'Not sent', 'plain'];
    case 'in_flight':
      return ['Being sent', 'plain'];
    case 'unknown':
      return ['Outcome unknown', 'warn'];
    case 'released':
      return [settlement === 'returned' ? 'Came back' : 'Reversed', 'warn'];
    case 'edited':
      return ['Replaced by an edit', 'plain'];
    default:
      return [`Not done: ${status.replaceAll('_', ' ')}`, 'bad'];
  }
}

const WaitRow = ({ what, hold, detail, requestId }: Wait): JSX.Element => (
  <Row
    title={waitWords(hold ?? what)}
    detail={requestId ? 'Open the current request' : detail && prose(detail)}
    to={requestId ? { name: 'request', id: requestId } : undefined}
  />
);

export function Outcome({ task: { status, effects, waitingFor = [], error } }: { task: TaskStatus }): JSX.Element {
  const rows = [
    ...effects.map((effect) => {
      const [words, tone] = statusOf(effect);
      const { key, tool, businessKey, amount } = effect;
      return (
        <Row
          key={key}
          title={toolName(tool)}
          detail={visible(businessKey ?? '')}
          amount={amount ? money(amount) : undefined}
        >
          <Tag tone={tone}>{words}</Tag>
        </Row>
      );
    }),
    ...waitingFor.map((wait) => <WaitRow key={wait.label + wait.since} {...wait} />),
  ];
  const ending = (
    <Row title={`The task is ${status === 'failed' ? 'stopped' : status}`} detail={error && prose(error.message)} />
  );
  return (
    <Section title="Where it stands">
      <List items={rows.length > 0 ? rows : [ending]}>{(row) => row}</List>
      {rows.length > 0 && error && <p class="hint">{prose(error.message)}</p>}
    </Section>
  );
}

const CHILDREN_SHOWN = 1000;

function Children({ taskId, total }: { taskId: string; total: string }): JSX.Element {
  const { tenant } = split(taskId);
  const loaded = useLoaded(() => call('listTasks', { parent: taskId, limit: CHILDREN_SHOWN }, tenant), REFRESH_MS);
  return (
    <Section title="Its parts" hint={total}>
      <Await loaded={loaded}>
        {({ items }) => (
          <List items={items.toSorted((a, b) => Number(b.status === 'waiting') - Number(a.status === 'waiting'))}>
            {({ taskId: id, payee, amount, status, notDone, waitingFor }) => (
              <Row
                title={visible(payee ?? split(id).id)}
                amount={amount ? money(amount) : undefined}
                to={{ name: 'request', id: waitingFor?.[0]?.requestId ?? id }}
              >
                <Tag tone={notDone || status === 'failed' ? 'bad' : 'plain'}>
                  {notDone ? 'Not done' : progressOf({ status, waitingFor })}
                </Tag>
              </Row>
            )}
          </List>
        )}
      </Await>
    </Section>
  );
}

export function Parents({ taskIds }: { taskIds: string[] }): JSX.Element | null {
  if (taskIds.length === 0) return null;
  return (
    <Section title="Part of">
      <List items={taskIds} first={3}>
        {(id) => <Row title={visible(split(id).id)} detail="See all of its parts" to={{ name: 'request', id }} />}
      </List>
    </Section>
  );
}

export function Family({ task: { taskId, parent, children } }: { task: TaskStatus }): JSX.Element {
  const total =
    children &&
    dotted(
      count(children.tasks, 'part'),
      children.asking > 0 && `${number(children.asking)} to decide`,
      children.notDone > 0 && `${number(children.notDone)} not done`,
    );
  return (
    <>
      <Parents taskIds={parent ? [parent] : []} />
      {total && <Children taskId={taskId} total={total} />}
    </>
  );
}
