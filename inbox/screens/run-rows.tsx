// A run's payments by payee. Only the rows in view exist, so that 10,000 scroll like ten.
import type { JSX } from 'preact';
import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import { totalsOf } from '../../protocol/decision.js';
import { fragmentOf } from '../../protocol/links.js';
import { keysOf } from '../../protocol/particulars.js';
import type { OpenRequest } from '../../protocol/request.js';
import type { PayeeGroup } from '../../protocol/review.js';
import { visible } from '../../protocol/text.js';
import { Search, Tag } from '../parts.js';
import { amountOf, count, day, dotted, money, nounFor, referenceOf, remarksOn, titleOf } from '../words.js';

/** As `.payments li` has it in the style sheet. */
const ROW_REM = 5;
const ROWS_BEYOND_VIEW = 12;

/** A payee with one payment has a single row. One with several has a heading, and a row for each. */
interface Line {
  kind: 'single' | 'heading' | 'member';
  group: PayeeGroup;
  requests: OpenRequest[];
}

interface Striking {
  usualTool?: string;
  isStruck(request: OpenRequest): boolean;
  onStrike(requests: OpenRequest[], struck: boolean): void;
}

function linesOf(payees: PayeeGroup[], matches: (request: OpenRequest) => boolean): Line[] {
  return payees.flatMap((group): Line[] => {
    const requests = group.requests.filter(matches);
    if (requests.length <= 1) return requests.map(() => ({ kind: 'single', group, requests }));
    const members = requests.map((request): Line => ({ kind: 'member', group, requests: [request] }));
    return [{ kind: 'heading', group, requests }, ...members];
  });
}

/** People copy an account with its spaces. */
const squeezed = (text: string): string => text.toLowerCase().replace(/[^\S\n]/g, '');

function searchTextOf(request: OpenRequest, usualTool?: string): string {
  const { payee, account, amount, id } = request;
  const remarks = dotted(...remarksOn(request, usualTool));
  return squeezed([payee, account, amount?.value, amountOf(request), id, remarks, ...keysOf(request)].join('\n'));
}

function LineView({
  line: { kind, group, requests },
  usualTool,
  isStruck,
  onStrike,
}: Striking & { line: Line }): JSX.Element {
  const request = requests[0] as OpenRequest;
  const kept = requests.filter((each) => !isStruck(each));
  const account = group.account && visible(group.account);
  const due = request.dueAt && `due ${day(request.dueAt)}`;
  const [title, detail] = {
    single: [titleOf(request), dotted(due, referenceOf(request))],
    heading: [group.payee ? visible(group.payee) : 'No payee', count(requests.length, nounFor(requests))],
    member: [referenceOf(request), due ?? 'due now'],
  }[kind];
  const remarks = [
    ...(kind === 'heading' ? [] : remarksOn(request, usualTool)),
    ...(kind !== 'member' && group.isNew ? ['New'] : []),
  ];
  const totals = totalsOf(kept);
  const total = totals.length > 1 ? `${totals.length} currencies` : totals.map(money).join('');
  const amount = kind === 'heading' ? total : amountOf(request);
  const content = (
    <>
      <bdi class="title">{title}</bdi>
      <span class="amount">{amount}</span>
      {kind !== 'member' && <span class="detail">{account}</span>}
      <span class="detail">
        {remarks.length > 0 && <Tag tone="warn">{dotted(...remarks)}</Tag>}
        {detail}
      </span>
    </>
  );
  return (
    <div class={`line ${kind}-line ${kept.length === 0 ? 'struck' : ''}`}>
      <label>
        <input
          type="checkbox"
          aria-label={dotted(`Include ${title}`, kind === 'single' && referenceOf(request), amount, ...remarks)}
          checked={kept.length > 0}
          indeterminate={kept.length > 0 && kept.length < requests.length}
          onChange={() => onStrike(requests, kept.length > 0)}
        />
      </label>
      {kind === 'heading' ? (
        <div class="what">{content}</div>
      ) : (
        <a class="what" href={fragmentOf({ name: 'request', id: request.id })}>
          {content}
        </a>
      )}
    </div>
  );
}

export function Payments({ payees, ...striking }: Striking & { payees: PayeeGroup[] }): JSX.Element {
  const { usualTool } = striking;
  const [query, setQuery] = useState('');
  const [[from, to], setRange] = useState<[number, number]>([0, 0]);
  const list = useRef<HTMLUListElement>(null);
  const texts = useRef(new WeakMap<OpenRequest, string>()).current;
  const lines = useMemo(() => {
    return linesOf(payees, (request) => {
      if (query && !texts.has(request)) texts.set(request, searchTextOf(request, usualTool));
      return !query || Boolean(texts.get(request)?.includes(squeezed(query)));
    });
  }, [payees, query, texts, usualTool]);

  useLayoutEffect(() => {
    const measure = (): void => {
      const rowPx = ROW_REM * Number.parseFloat(getComputedStyle(document.documentElement).fontSize);
      const first = Math.max(Math.floor(-(list.current?.getBoundingClientRect().top ?? 0) / rowPx), 0);
      setRange([Math.max(first - ROWS_BEYOND_VIEW, 0), first + Math.ceil(innerHeight / rowPx) + ROWS_BEYOND_VIEW]);
    };
    const ended = new AbortController();
    for (const event of ['scroll', 'resize']) addEventListener(event, measure, { signal: ended.signal });
    measure();
    return () => ended.abort();
  }, []);

  return (
    <>
      <Search label="Search payee, account or amount" onSearch={setQuery} />
      {query && (
        <p class="hint" role="status">
          {count(lines.filter(({ kind }) => kind !== 'heading').length, 'payment')} found. Signing still covers every
          ticked payment, shown or not.
        </p>
      )}
      <ul
        ref={list}
        class="card payments"
        hidden={lines.length === 0}
        style={{ height: `${lines.length * ROW_REM}rem` }}
      >
        {lines.slice(from, to).map((line, offset) => (
          <li
            key={`${line.kind} ${line.requests[0]?.id}`}
            style={{ top: `${(from + offset) * ROW_REM}rem` }}
            aria-posinset={from + offset + 1}
            aria-setsize={lines.length}
          >
            <LineView line={line} {...striking} />
          </li>
        ))}
      </ul>
    </>
  );
}
