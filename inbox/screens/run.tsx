// A payment run. One touch signs the requests that were loaded and not struck, and none that has opened since.
import type { JSX } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { entryOn, totalsOf } from '../../protocol/decision.js';
import { limits } from '../../protocol/limits.js';
import { digestOf, type OpenRequest } from '../../protocol/request.js';
import { type Review, reviewOf } from '../../protocol/review.js';
import { visible } from '../../protocol/text.js';
import type { Output } from '../../service/table.js';
import { call, pagesOf, type Session, unlessAbsent } from '../door.js';
import { Await, REFRESH_MS, useLoaded } from '../loading.js';
import { Back, Banner, Empty, Heading, returnToHeading, Section, Sum } from '../parts.js';
import { Reason, reasonIn, Sheet } from '../sheet.js';
import { decideAll } from '../signing.js';
import { count, dotted, money, nounFor, number, prose, toolName, toolsOf } from '../words.js';
import { Deadline } from './home.js';
import { Exceptions, Rest } from './run-checks.js';
import { Payments } from './run-rows.js';
import { Parents } from './task.js';

interface Run {
  tenant: string;
  batch: string;
  session: Session;
}

interface Snapshot {
  requests: OpenRequest[];
  review: Review;
  /** Worked out as each page comes, so that the touch need not wait for them. */
  digests: Map<OpenRequest, string>;
  /** How many of the run's tasks were asking when the run was read. */
  asking?: number;
}

type ListVerdict = 'approve' | 'reject';

interface Signed {
  verdict: ListVerdict;
  noun: string;
  receipts: Output<'sendDecisionList'>['receipts'];
}

const tallyOf = ({ tenant, batch }: Run): Promise<Output<'getBatch'> | null> =>
  call('getBatch', { id: batch }, tenant)
    .catch(unlessAbsent)
    .then((tally) => tally ?? null);

async function snapshotOf(run: Run, onProgress: (read: number) => void): Promise<Snapshot> {
  const { tenant, batch, session } = run;
  const asking = (await tallyOf(run))?.counts.asking;
  const digests = new Map<OpenRequest, string>();
  for await (const page of pagesOf('listRequests', { batch, kind: 'approval' }, tenant)) {
    for (const request of page) digests.set(request, digestOf(request));
    onProgress(digests.size);
    if (digests.size >= limits.listEntries) break;
  }
  const requests = [...digests.keys()].slice(0, limits.listEntries);
  const checked = { keyId: session.keyId, verdict: 'approve' as const, requests: requests.map(({ id }) => id) };
  const review = reviewOf(requests, 'approve', await call('checkSigning', checked, tenant));
  return { requests, digests, review, asking };
}

/** A strike outlasts a reload, a new sign-in, and a request that takes the place of the struck one. */
function useStrikes({ tenant, batch }: Run) {
  const stored = JSON.stringify(['struck', tenant, batch]);
  const [struck, setStruck] = useState(() => new Set<string>(JSON.parse(sessionStorage.getItem(stored) ?? '[]')));
  const nameOf = ({ id, taskId, businessKey }: OpenRequest): string =>
    businessKey === null ? id : `${taskId} ${businessKey}`;
  return {
    isStruck: (request: OpenRequest): boolean => struck.has(nameOf(request)),
    onStrike(requests: OpenRequest[], strikes: boolean): void {
      const next = new Set(struck);
      for (const request of requests) next[strikes ? 'add' : 'delete'](nameOf(request));
      setStruck(next);
      sessionStorage.setItem(stored, JSON.stringify([...next]));
    },
  };
}

function Totals({ requests }: { requests: OpenRequest[] }): JSX.Element {
  const unpriced = requests.filter(({ amount }) => !amount).length;
  const tools = toolsOf(requests);
  return (
    <>
      {totalsOf(requests).map((total) => (
        <Sum key={total.currency}>{money(total)}</Sum>
      ))}
      <p>{dotted(count(requests.length, nounFor(requests)), unpriced > 0 && `${number(unpriced)} with no amount`)}</p>
      <p class="quiet">
        {dotted(...tools.map(([tool, own]) => toolName(tool) + (tools.length > 1 ? ` (${number(own)})` : '')))}
      </p>
    </>
  );
}

function Receipts({ verdict, noun, receipts }: Signed): JSX.Element {
  return (
    <>
      {receipts.map(({ counted, closed, message, places: { length } }) => {
        const payments = count(length, noun);
        if (counted && closed)
          return (
            <Banner
              key={message}
              tone="good"
              title={`${payments} ${verdict === 'approve' ? 'approved' : 'rejected'}`}
            />
          );
        if (counted) return <Banner key={message} tone="good" title={`${payments} signed, and waiting for others`} />;
        return counted === null ? (
          <Banner key={message} tone="warn" title={`${payments} not confirmed yet`}>
            Your signature may still count. Look here again in a moment.
          </Banner>
        ) : (
          <Banner key={message} tone="bad" title={`${payments} not signed`}>
            {prose(message)}
          </Banner>
        );
      })}
    </>
  );
}

interface SigningProps {
  run: Run;
  snapshot: Snapshot;
  tally?: Output<'getBatch'> | null;
  /** Reads the run again. */
  onDone(signed?: Signed): void;
}

function Signing({ run, snapshot: { requests, review, digests, asking }, tally, onDone }: SigningProps): JSX.Element {
  const strikes = useStrikes(run);
  const [verdict, setVerdict] = useState<ListVerdict>();
  const [judged, setJudged] = useState<number>();
  const { offered, payees } = review;
  const lists = {
    approve: offered.filter((each) => !strikes.isStruck(each)),
    reject: offered.filter(strikes.isStruck),
  };
  const { deadline, requesters, parents, usualTool } = useMemo(
    () => ({
      deadline: offered.flatMap((request) => request.deadline ?? []).sort()[0] ?? null,
      usualTool: toolsOf(offered)[0]?.[0],
      parents: [...new Set(offered.flatMap(({ parent }) => parent ?? []))],
      requesters: [...new Set(offered.map(({ requester }) => visible(requester)))].join(', '),
    }),
    [offered],
  );

  const leftOut = lists.reject.length + review.leftOut.alone.length;

  async function sign(given: ListVerdict, form: FormData): Promise<void> {
    const entries = lists[given].map((request) => entryOn(request, given, digests.get(request)));
    const list = { tenant: run.tenant, entries, reason: reasonIn(form) };
    const receipts = await decideAll(list, setJudged).finally(() => setJudged(undefined));
    onDone({ verdict: given, noun: nounFor(lists[given]), receipts });
  }

  return (
    <>
      {tally &&
        tally.counts.asking !== asking &&
        !verdict &&
        (offered.length > 0 || tally.counts.asking > (asking ?? 0)) && (
          <Banner tone="plain" title="This run has changed since you opened it">
            You sign only what is shown.{' '}
            <button type="button" class="link" onClick={() => onDone()}>
              Load it again
            </button>
          </Banner>
        )}
      {offered.length > 0 ? (
        <div class="card padded hero" aria-live="polite">
          <p class="between quiet">
            To approve <Deadline deadline={deadline} />
          </p>
          <Totals requests={lists.approve} />
          <p class="quiet">
            {dotted(
              lists.reject.length > 0 && `${number(lists.reject.length)} left out`,
              count(payees.filter((group) => !group.requests.every(strikes.isStruck)).length, 'payee'),
              `started by ${requesters}`,
            )}
          </p>
        </div>
      ) : (
        review.leftOut.alone.length === 0 && (
          <Empty
            icon={tally === null ? 'info' : 'check'}
            title={tally === null ? 'There is no such run' : 'Nothing here is waiting for you'}
          />
        )
      )}
      <Exceptions review={review} usualTool={usualTool} isStruck={strikes.isStruck} />
      <Parents taskIds={parents} />
      {tally && <Rest {...run} requests={requests} tally={tally} />}
      {offered.length > 0 && (
        <>
          <Section title="Payments" hint="Untick a payment to leave it out. It stays open until it is decided.">
            <Payments payees={payees} usualTool={usualTool} {...strikes} />
          </Section>
          <div class="actions buttons">
            {lists.reject.length > 0 && (
              <button type="button" onClick={() => setVerdict('reject')}>
                Reject {number(lists.reject.length)}
              </button>
            )}
            <button
              type="button"
              class="primary"
              disabled={lists.approve.length === 0}
              onClick={() => setVerdict('approve')}
            >
              Approve {count(lists.approve.length, nounFor(lists.approve))}
            </button>
          </div>
        </>
      )}
      {verdict && (
        <Sheet
          title={verdict === 'approve' ? 'Approve this run' : 'Reject what you left out'}
          action="Sign"
          signs
          isStop={verdict === 'reject'}
          onSubmit={(form) => sign(verdict, form)}
          onClose={() => setVerdict(undefined)}
        >
          <div class="summary">
            <p class="quiet">{dotted(visible(run.tenant), visible(run.batch))}</p>
            <Totals requests={lists[verdict]} />
            {verdict === 'approve' && leftOut > 0 && <p class="quiet">Not in this signature: {number(leftOut)}</p>}
          </div>
          {verdict === 'reject' && <Reason />}
          {judged === undefined ? (
            <p class="quiet">
              {verdict === 'approve'
                ? 'One signature covers each of these, exactly as shown. You can still reject any until it is sent.'
                : 'A rejection cannot be taken back.'}
            </p>
          ) : (
            <label>
              Signed. Confirming {number(judged)} of {number(lists[verdict].length)}
              <progress value={judged} max={lists[verdict].length} />
            </label>
          )}
        </Sheet>
      )}
    </>
  );
}

function Reading({ run, onDone }: Pick<SigningProps, 'run' | 'onDone'>): JSX.Element {
  const [read, setRead] = useState(0);
  const loaded = useLoaded(() => snapshotOf(run, setRead));
  const { value: tally } = useLoaded(() => tallyOf(run), REFRESH_MS);
  return (
    <Await loaded={loaded} progress={read >= limits.pageItems ? `Reading ${count(read, 'payment')}` : undefined}>
      {(snapshot) => <Signing run={run} snapshot={snapshot} tally={tally} onDone={onDone} />}
    </Await>
  );
}

export function RunScreen(run: Run): JSX.Element {
  const [{ round, signed }, setState] = useState<{ round: number; signed?: Signed }>({ round: 0 });
  const onDone = (done?: Signed): void => {
    setState({ round: round + 1, signed: done });
    returnToHeading();
  };
  return (
    <>
      <Back to={{ name: 'inbox' }}>Inbox</Back>
      <Heading title={visible(run.batch)} above={dotted('Payment run', visible(run.tenant))} />
      {signed && <Receipts {...signed} />}
      <Reading key={round} run={run} onDone={onDone} />
    </>
  );
}
