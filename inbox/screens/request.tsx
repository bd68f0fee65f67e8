// One request. It stays on the screen as it was first read, so one that changes is never signed unseen.
import type { JSX } from 'preact';
import { useRef, useState } from 'preact/hooks';
import { digestOf, type OpenRequest, type Verdict, verdictsOf } from '../../protocol/request.js';
import type { TaskStatus } from '../../protocol/task.js';
import { visible } from '../../protocol/text.js';
import { call, type Session, split, unlessAbsent } from '../door.js';
import { Await, useLoaded } from '../loading.js';
import { Back, Banner, Empty, Heading, returnToHeading } from '../parts.js';
import type { Receipt } from '../signing.js';
import { kindOf, prose, toolName, WORDING } from '../words.js';
import { RequestFacts } from './facts.js';
import { Deadline } from './home.js';
import { Family, Outcome } from './task.js';
import { VerdictSheet } from './verdict.js';

const REFRESH_MS = 4000;

interface Standing {
  /** Undefined once the request takes no more signatures. */
  request?: OpenRequest;
  task?: TaskStatus;
  /** The request has all of its signatures, and can only be rejected. */
  isApproved: boolean;
  verdicts: Verdict[];
  /** Why this person cannot give the first of the other verdicts. */
  barred?: string;
}

/** A task's own ID names no request, and leads to what became of the task. */
async function standingOf(wholeId: string, { keyId }: Session): Promise<Standing> {
  const { tenant, id } = split(wholeId);
  const task = await call('getTask', { id: id.replace(/#\d+$/, '') }, tenant).catch(unlessAbsent);
  const request = await call('getRequest', { id }, tenant).catch(unlessAbsent);
  if (!request) return { task, isApproved: false, verdicts: [] };
  const isApproved = task?.waitingFor?.some(({ approvedAs }) => approvedAs === request.id) ?? false;
  const offered = isApproved ? (['reject'] as const) : verdictsOf(request);
  const reasons = await Promise.all(
    offered.map(async (verdict) => {
      const { cannotSign } = await call('checkSigning', { keyId, verdict, requests: [request.id] }, tenant);
      return cannotSign[0]?.reason;
    }),
  );
  return {
    request,
    task,
    isApproved,
    verdicts: offered.filter((_, at) => !reasons[at]),
    barred: reasons.find(Boolean),
  };
}

function Signed({ verdict, receipt }: { verdict: Verdict; receipt: Receipt }): JSX.Element {
  if (!receipt.counted) {
    return (
      <Banner tone="warn" title="Signed, and not confirmed yet">
        Your signature may still count. This page shows it as soon as it does.
      </Banner>
    );
  }
  const done: Partial<Record<Verdict, string>> = { approve: 'Approved', reject: 'Rejected', edit: 'Edited' };
  return (
    <Banner tone="good" title={receipt.closed ? (done[verdict] ?? 'Decided') : 'Signed'}>
      {receipt.closed ? 'Your signature has counted.' : 'Your signature has counted. It now waits for the others.'}
    </Banner>
  );
}

const PRIMARY: Verdict[] = ['approve', 'answer'];

function Opened({ standing, reload }: { standing: Standing; reload(): void }): JSX.Element {
  const { request: latest, task, isApproved, verdicts, barred } = standing;
  const seen = useRef(latest);
  const [verdict, setVerdict] = useState<Verdict>();
  const [signed, setSigned] = useState<{ verdict: Verdict; receipt: Receipt }>();
  seen.current ??= latest;
  const isSame = latest && seen.current && digestOf(latest) === digestOf(seen.current);
  // Only who has signed can differ.
  if (isSame) seen.current = latest;
  const request = seen.current;

  if (!request) {
    return (
      <>
        <Back to={{ name: 'inbox' }}>Inbox</Back>
        <Heading title={task ? 'What became of it' : 'Request'} above={task && visible(split(task.taskId).id)} />
        {task ? <Outcome task={task} /> : <Empty icon="info" title="There is no such request" />}
        {task && <Family task={task} />}
      </>
    );
  }
  const { tenant, batch, tool, deadline } = request;
  const ordered = verdicts.toSorted((a, b) => Number(PRIMARY.includes(a)) - Number(PRIMARY.includes(b)));
  return (
    <>
      {batch === null ? (
        <Back to={{ name: 'inbox' }}>Inbox</Back>
      ) : (
        <Back to={{ name: 'run', tenant, batch }}>{visible(batch)}</Back>
      )}
      <Heading title={kindOf(request)} above={tool ? toolName(tool) : undefined}>
        {isSame && !isApproved && <Deadline deadline={deadline} />}
      </Heading>
      {signed && <Signed {...signed} />}
      {!isSame && !signed?.receipt.closed && (
        <Banner tone="warn" title="This can no longer be signed">
          It was decided, has changed or has expired since you opened it.
        </Banner>
      )}
      {isSame && !signed && barred && <Banner tone="plain">{prose(barred)}</Banner>}
      {task && (!isSame || isApproved) && <Outcome task={task} />}
      <RequestFacts request={request} />
      {task && <Family task={task} />}
      {isSame && ordered.length > 0 && (
        <div class="actions buttons">
          {ordered.map((each) => (
            <button
              key={each}
              type="button"
              class={PRIMARY.includes(each) ? 'primary' : ''}
              onClick={() => setVerdict(each)}
            >
              {WORDING.verdict(each)}
            </button>
          ))}
        </div>
      )}
      {verdict && (
        <VerdictSheet
          request={request}
          verdict={verdict}
          onClose={() => setVerdict(undefined)}
          onSigned={(receipt) => {
            setSigned({ verdict, receipt });
            returnToHeading();
            reload();
          }}
        />
      )}
    </>
  );
}

export function RequestScreen({ id, session }: { id: string; session: Session }): JSX.Element {
  const loaded = useLoaded(() => standingOf(id, session), REFRESH_MS);
  return <Await loaded={loaded}>{(standing) => <Opened standing={standing} reload={loaded.reload} />}</Await>;
}
