// The pieces that screens are made of. Preact writes whatever they are given as text.
import type { ComponentChildren, JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { fragmentOf, type Screen } from '../protocol/links.js';
import { number } from './words.js';

type Parent<Props = object> = Props & { children?: ComponentChildren };
export type Tone = 'good' | 'warn' | 'bad' | 'plain';

const ICONS = {
  inbox: 'M3 13h5l2 3h4l2-3h5M3 13l3-8h12l3 8v6H3z',
  upcoming: 'M4 6h16v14H4zM4 11h16M8 3v5M16 3v5',
  controls: 'M12 3l8 3v6c0 4-3 8-8 9-5-1-8-5-8-9V6z',
  check: 'M5 12.5l4.5 4.5L19 7.5',
  warning: 'M12 4l9.5 16h-19zM12 10v4.5M12 17.3v.2',
  info: 'M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM12 11v5.5M12 7.8v.2',
  back: 'M15 5l-7 7 7 7',
  next: 'M9 5l7 7-7 7',
  key: 'M8 8a4 4 0 1 0 0 8 4 4 0 0 0 0-8zM12 12h9M18 12v3.5M21 12v2.5',
  file: 'M6 3h8l4 4v14H6zM14 3v4h4',
};
type IconName = keyof typeof ICONS;

export const Icon = ({ name }: { name: IconName }): JSX.Element => (
  <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
    <path d={ICONS[name]} />
  </svg>
);

/** Takes the focus, so that a screen reader starts each screen at its name. */
export function Heading({ title, above, children }: Parent<{ title: string; above?: string }>): JSX.Element {
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    document.title = `${title} · Countersign`;
    heading.current?.focus({ preventScroll: true });
  }, [title]);
  return (
    <header class="heading">
      <div>
        {above && <p class="above">{above}</p>}
        <h1 ref={heading} tabIndex={-1}>
          {title}
        </h1>
      </div>
      {children}
    </header>
  );
}

/** After a signature its button is gone, so the keyboard and the eye start again at the top. */
export function returnToHeading(): void {
  scrollTo(0, 0);
  // A sheet that is still open keeps the focus to itself.
  document.querySelector('dialog')?.close();
  document.querySelector('h1')?.focus({ preventScroll: true });
}

/** More characters than this do not fit a phone in the largest type. */
const SUM_CHARS = 15;

/** An amount in large type, which must not break between its digits. */
export const Sum = ({ children }: { children?: string }): JSX.Element => (
  <p class={(children?.length ?? 0) > SUM_CHARS ? 'sum long' : 'sum'}>{children}</p>
);

export const Back = ({ to, children }: Parent<{ to: Screen }>): JSX.Element => (
  <a class="back" href={fragmentOf(to)}>
    <Icon name="back" />
    <span>{children}</span>
  </a>
);

export const Section = ({ title, hint, children }: Parent<{ title: string; hint?: string }>): JSX.Element => (
  <section>
    <h2>{title}</h2>
    {hint && <p class="hint">{hint}</p>}
    {children}
  </section>
);

export const Tag = ({ tone = 'plain', children }: Parent<{ tone?: Tone }>): JSX.Element => (
  <span class={`tag ${tone}`}>{children}</span>
);

const TONE_ICONS = { good: 'check', warn: 'warning', bad: 'warning', plain: 'info' } as const;

export const Banner = ({ tone, title, children }: Parent<{ tone: Tone; title?: string }>): JSX.Element => (
  <div class={`banner ${tone}`} role={tone === 'bad' ? 'alert' : 'status'}>
    <Icon name={TONE_ICONS[tone]} />
    <div>
      {title && <strong>{title}</strong>}
      {children}
    </div>
  </div>
);

type EmptyProps = Parent<{ icon: IconName; title: string; isAlert?: boolean }>;

export const Empty = ({ icon, title, isAlert, children }: EmptyProps): JSX.Element => (
  <div class={`card empty ${icon}`} role={isAlert ? 'alert' : 'status'}>
    <Icon name={icon} />
    <h2>{title}</h2>
    {children}
  </div>
);

type RowProps = Parent<{ title: string; detail?: string; amount?: string | string[]; to?: Screen }>;

/** A line of a list. Its children are its tags. */
export function Row({ title, detail, amount, to, children }: RowProps): JSX.Element {
  const content = (
    <>
      <div class="what">
        <bdi class="title">{title}</bdi>
        <span class="amount">{[amount ?? []].flat().join('\n')}</span>
        {detail && <span class="detail">{detail}</span>}
        <span class="tags">{children}</span>
      </div>
      {to && <Icon name="next" />}
    </>
  );
  return (
    <li>
      {to ? (
        <a class="row" href={fragmentOf(to)}>
          {content}
        </a>
      ) : (
        <div class="row">{content}</div>
      )}
    </li>
  );
}

interface ListProps<Item> {
  items: Item[];
  first?: number;
  children(item: Item): ComponentChildren;
}

const MORE_AT_ONCE = 100;

/** Shows its first items, and more when asked. */
export function List<Item>({ items, first = 20, children }: ListProps<Item>): JSX.Element {
  const [shown, setShown] = useState(first);
  return (
    <ul class="card list">
      {items.slice(0, shown).map(children)}
      {items.length > shown && (
        <li>
          <button type="button" class="more" onClick={() => setShown(shown + MORE_AT_ONCE)}>
            Show more ({number(items.length - shown)} left)
          </button>
        </li>
      )}
    </ul>
  );
}

export const Search = ({ label, onSearch }: { label: string; onSearch(text: string): void }): JSX.Element => (
  <input
    type="search"
    aria-label={label}
    placeholder={label}
    onInput={({ currentTarget }) => onSearch(currentTarget.value.trim().toLowerCase())}
  />
);
