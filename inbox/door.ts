// The page's side of the HTTP door, and its sign-in, which lasts no longer than its tab.
import { limits } from '../protocol/limits.js';
import { TENANT_HEADER } from '../protocol/passkey.js';
import type { PageSettings } from '../server/inbox.js';
import type { Input, Output } from '../service/table.js';
import { ROUTES } from './routes.js';

export type Session = Output<'signIn'> & { passkeyId: string };
type Called = keyof typeof ROUTES;

const SESSION = 'sign-in';
const ANSWER_DEADLINE_MS = limits.waitMs;

export const settings: PageSettings = JSON.parse(
  document.querySelector<HTMLMetaElement>('meta[name=countersign]')?.content ?? '{}',
);

/** A status of 0 means that no answer came, so what was sent may have arrived. */
export class DoorError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export function unlessAbsent(error: unknown): undefined {
  if (!(error instanceof DoorError && error.status === 404)) throw error;
}

export const currentSession = (): Session | undefined =>
  JSON.parse(sessionStorage.getItem(SESSION) ?? 'null') ?? undefined;

/** Tells the shell, by the event `session`. */
export function keepSession(session: Session | undefined): void {
  if (session) sessionStorage.setItem(SESSION, JSON.stringify(session));
  else sessionStorage.removeItem(SESSION);
  dispatchEvent(new Event('session'));
}

async function exchange(name: Called, input: object, tenant?: string): Promise<Response> {
  const [method = '', route = ''] = ROUTES[name].split(' ');
  const given = Object.entries(input).filter(([, value]) => value !== undefined);
  const rest = given.filter(([field]) => !route.includes(`{${field}}`));
  const path = route.replace(/\{(\w+)\}/g, (_, field) => encodeURIComponent(Object.fromEntries(given)[field]));
  const query = method === 'GET' && rest.length > 0 ? `?${new URLSearchParams(rest)}` : '';
  const body = method === 'POST' ? JSON.stringify(Object.fromEntries(rest)) : undefined;
  const token = currentSession()?.token;
  const response = await fetch(settings.door + path + query, {
    method,
    body,
    headers: {
      ...(body && { 'content-type': 'application/json' }),
      ...(token && { authorization: `Bearer ${token}` }),
      ...(tenant && { [TENANT_HEADER]: encodeURIComponent(tenant) }),
    },
    credentials: 'omit',
    redirect: 'error',
    signal: AbortSignal.timeout(ANSWER_DEADLINE_MS),
  }).catch(() => {
    const advice = `If it keeps happening, ask your operator whether the server admits ${location.origin}.`;
    throw new DoorError(0, `The server did not answer. Check your connection. ${advice}`);
  });
  if (response.ok) return response;
  if (response.status === 401 && token === currentSession()?.token) keepSession(undefined);
  const problem = await response.json().catch(() => ({}));
  throw new DoorError(response.status, String(problem?.detail ?? `The server answered ${response.status}.`));
}

/** `tenant` is the one in which the call acts. */
export async function call<Of extends Called>(name: Of, input: Input<Of>, tenant?: string): Promise<Output<Of>> {
  return (await exchange(name, input, tenant)).json();
}

export async function fetchFile(sha256: string, tenant: string): Promise<Uint8Array<ArrayBuffer>> {
  return new Uint8Array(await (await exchange('getFile', { sha256 }, tenant)).arrayBuffer());
}

/** Gives the pages of a list one after another. */
export async function* pagesOf<Of extends 'listRequests' | 'listTasks'>(
  name: Of,
  filter: Input<Of>,
  tenant: string,
): AsyncGenerator<Output<Of>['items']> {
  let cursor: string | undefined;
  do {
    const page: Output<Of> = await call(name, { ...filter, limit: limits.pageItems, cursor }, tenant);
    yield page.items;
    cursor = page.next ?? undefined;
  } while (cursor);
}

/** Paths take a task's or a request's ID without its tenant. */
export function split(wholeId: string): { tenant: string; id: string } {
  const [tenant = '', ...rest] = wholeId.split('/');
  return { tenant: decodeURIComponent(tenant), id: rest.join('/') };
}
