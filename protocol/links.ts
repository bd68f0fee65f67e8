// Where each screen of the inbox is, for the page's router and for whatever points a person at it.
// A screen is named in the fragment, so any static host can serve the page, and no server logs a request's ID.

export type Screen =
  | { name: 'inbox' | 'enrol' }
  | { name: 'upcoming' | 'controls'; tenant?: string }
  | { name: 'request'; id: string }
  | { name: 'run'; tenant: string; batch: string };

function partsOf(screen: Screen): string[] {
  if (screen.name === 'request') return ['requests', screen.id];
  if (screen.name === 'run') return ['runs', screen.tenant, screen.batch];
  if ('tenant' in screen && screen.tenant) return [screen.name, screen.tenant];
  return screen.name === 'inbox' ? [] : [screen.name];
}

/** Such as `#/requests/acme%2Finv-1042%231`. */
export const fragmentOf = (screen: Screen): string => `#/${partsOf(screen).map(encodeURIComponent).join('/')}`;

/** `inbox` is the URL of the page. */
export function linkTo(inbox: string, screen: Screen): string {
  return new URL(fragmentOf(screen), inbox).href;
}

const KEY = '#key=';

/** A stand-in's key travels in the fragment, so only whoever was given the link has it, and not whoever loads the page. */
export const linkWithKey = (origin: string, privateKey: string): string => `${origin}/${KEY}${privateKey}`;

export const keyAt = (fragment: string): string | undefined =>
  fragment.startsWith(KEY) ? fragment.slice(KEY.length) : undefined;

function decoded(path: string): string[] | undefined {
  try {
    return path.split('/').map(decodeURIComponent);
  } catch {
    return undefined;
  }
}

/** The screen that a `location.hash` names, or undefined if it names none. */
export function screenAt(fragment: string): Screen | undefined {
  const path = fragment.replace(/^#?\/?/, '');
  if (path === '') return { name: 'inbox' };
  const [head, first, second, ...rest] = decoded(path) ?? [];
  if (rest.length > 0) return undefined;
  if (head === 'runs' && first && second) return { name: 'run', tenant: first, batch: second };
  if (head === 'requests' && first && second === undefined) return { name: 'request', id: first };
  if ((head === 'upcoming' || head === 'controls') && second === undefined)
    return { name: head, tenant: first || undefined };
  return head === 'enrol' && first === undefined ? { name: head } : undefined;
}
