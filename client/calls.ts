// What the client and the CLI both do with the service, be it behind a door or in this process.

import { randomUUID } from 'node:crypto';
import type { Settings } from '../config/settings.js';
import { CountersignError } from '../protocol/errors.js';
import { type CheckedFile, checkCount, checkFile, type FileRef, type NewFile, sha256Of } from '../protocol/files.js';
import { taskOfRequest, tenantOf } from '../protocol/ids.js';
import { limits } from '../protocol/limits.js';
import type { Bounds } from '../protocol/mandate.js';
import { isForRole, type OpenRequest, type RequestKind } from '../protocol/request.js';
import { hasEnded, type TaskState, type TaskStatus } from '../protocol/task.js';
import { excerpt } from '../protocol/text.js';
import { workOf } from '../protocol/work.js';
import { localService, type Service } from '../service/local.js';
import type { Context } from '../service/operation.js';
import { unknownTask } from '../service/status.js';
import type { Input, Output } from '../service/table.js';
import { serviceOverHttp, type TokenSource } from './http.js';

export interface Submission {
  agent: string;
  goal: string;
  input?: unknown;
  /** PDFs, images and texts for the model and the signers. One that the caller may read can be named by its hash. */
  files?: (NewFile | FileRef)[];
  /** Unique within the tenant. Submitting it again returns the first task. Default: a random one. */
  id?: string;
  /** The caller's JWT. */
  token: string;
  /** A label by which a payment run is listed and reviewed. */
  batch?: string;
}

/** One call of a tool that has `direct: true`, with no model. */
export interface DirectCall extends Pick<Submission, 'token' | 'batch'> {
  tool: string;
  args?: unknown;
  /** Unique within the tenant. Calling with it again returns the first task, so take it from what is being paid. */
  id: string;
}

/** Every bound is required. An `until` that is a day stands for its start, in UTC. */
export interface MandateOrder extends Bounds, Pick<Submission, 'token'> {
  /** Unique among the tenant's tasks. Asking again with it returns the first task. */
  id: string;
}

export interface RequestFilter {
  tenant?: string;
  batch?: string;
  /** The requests of this task's children. */
  parent?: string;
  kind?: RequestKind;
  /** Requests on which this role can sign some verdict. */
  role?: string;
}

/** Under the 30 s after which many proxies give up. */
const WAIT = '25s';

/** The service connects on first use. At a door, it acts as the holder of `token`. */
export function openService(
  settings: Settings,
  token: TokenSource = settings.env.COUNTERSIGN_TOKEN,
  log?: Context['log'],
): Service {
  return settings.url === undefined ? localService(settings, log) : serviceOverHttp(settings, settings.url, token);
}

type Lists = 'listTasks' | 'listRequests' | 'listEffects';
export type Item<List extends Lists> = Output<List>['items'][number];

/** Follows `next` until there is none, or it has given `count` items. */
export async function* pagesOf<List extends Lists>(
  service: Service,
  list: List,
  filter: Input<List>,
  count = Infinity,
): AsyncGenerator<Item<List>[]> {
  for (let left = count, cursor: string | null | undefined; cursor !== null && left > 0; ) {
    const page: Output<List> = await service.call(list, { ...filter, limit: Math.min(left, limits.pageItems), cursor });
    yield page.items;
    left -= page.items.length;
    cursor = page.next;
  }
}

export async function listAll<List extends Lists>(
  service: Service,
  list: List,
  filter: Input<List>,
  count?: number,
): Promise<Item<List>[]> {
  const items: Item<List>[] = [];
  for await (const page of pagesOf(service, list, filter, count)) items.push(...page);
  return items;
}

/**
 * A task's or a request's whole ID, as an operation takes it. The tenant goes along, or another tenant's ID would reach
 * the token's own task of the same name. An ID that a URL would take for a step in its path names no task.
 */
export function about(wholeId: string): { id: string; tenant: string } {
  if (!/^[^/]+\/(?!\.{0,2}$)/.test(wholeId)) throw unknownTask(wholeId);
  return { id: wholeId.slice(wholeId.indexOf('/') + 1).toWellFormed(), tenant: tenantOf(wholeId) };
}

const hasBytes = <File extends NewFile | FileRef>(file: File): file is Extract<File, NewFile> => 'data' in Object(file);

export async function startTask(service: Service, asked: Submission | DirectCall): Promise<TaskStatus> {
  const given = checkCount(('files' in asked && asked.files) || []);
  const checked: (CheckedFile | FileRef)[] = await Promise.all(
    given.map((file) => (hasBytes(file) ? checkFile(file) : file)),
  );
  // Checked here too, since JSON would drop or alter what it cannot carry.
  const { agent, goal, input, files, batch } = workOf({ ...asked, files: checked });
  const asking = { token: asked.token && String(asked.token).trim() };
  for (const file of checked) {
    if (hasBytes(file)) await service.call('addFile', { name: file.name, type: file.type, data: file.data }, asking);
  }
  // The ID is chosen here, so that a request which is sent again starts no second task.
  const { id = randomUUID() } = asked;
  const work = 'tool' in asked ? { tool: asked.tool, args: asked.args } : { agent, goal, input, files };
  return service.call('startTask', { ...work, id, batch }, asking);
}

/** A server is not taken at its word: this throws unless the bytes are those that the hash names. */
export async function fetchFile(service: Service, taskId: string, { name, sha256 }: FileRef): Promise<Uint8Array> {
  const { data } = await service.call('getFile', { sha256, tenant: about(taskId).tenant }, { taskId });
  if ((await sha256Of(data)) === sha256) return data;
  throw new CountersignError(
    'refused',
    `The server gave other bytes for the file "${excerpt(name)}" than its hash names. Do not sign.`,
  );
}

export async function askForMandate(service: Service, { token, ...asked }: MandateOrder): Promise<TaskStatus> {
  return service.call('createMandate', asked, { token: token && String(token).trim() });
}

export async function taskStatus(service: Service, taskId: string, wait?: string): Promise<TaskStatus> {
  return service.call('getTask', { ...about(taskId), wait }, { taskId });
}

/** Waits for a task's end. A failed or cancelled task is a result too, and not an exception. So is a lost one. */
export async function taskResult(service: Service, taskId: string): Promise<TaskStatus> {
  for (;;) {
    // With more waits than a door keeps open, the rest go on trying for a place.
    const status = await taskStatus(service, taskId, WAIT).catch((error: CountersignError) =>
      error.code === 'rate_limited' ? taskStatus(service, taskId) : Promise.reject(error),
    );
    if (hasEnded(status) || status.waitingFor?.some(({ what }) => what === 'lost')) return status;
  }
}

export async function cancelTask(service: Service, taskId: string, by?: string): Promise<TaskStatus> {
  return service.call('cancelTask', about(taskId), { taskId, by });
}

export interface TaskFilter {
  tenant?: string;
  agent?: string;
  batch?: string;
  /** The children of this task. */
  parent?: string;
  status?: TaskState;
  skipAsking?: 'true';
}

/** Open tasks first, and the newest first. The open ones are read first, so that one which ends in between is not missed. */
export async function listTasks(
  service: Service,
  filter: TaskFilter & { effects?: 'true' },
  count = Infinity,
): Promise<Item<'listTasks'>[]> {
  const open = await listAll(service, 'listTasks', { ...filter, ended: 'false' }, count);
  const ended = await listAll(service, 'listTasks', { ...filter, ended: 'true' }, count - open.length);
  return [...new Map([...open, ...ended].map((task) => [task.taskId, task])).values()];
}

export async function tasksWithEffects(
  service: Service,
  filter: TaskFilter,
  which: 'open' | 'all',
): Promise<Omit<TaskStatus, 'usage'>[]> {
  const asked = { ...filter, effects: 'true' } as const;
  const tasks = await (which === 'all'
    ? listTasks(service, asked)
    : listAll(service, 'listTasks', { ...asked, ended: 'false' }));
  return tasks.map(({ effects = [], ...task }) => ({ ...task, effects }));
}

/** The inbox, oldest first. */
export async function pendingRequests(
  service: Service,
  { tenant, batch, parent, kind, role }: RequestFilter = {},
  onProgress?: (read: number) => void,
): Promise<OpenRequest[]> {
  // A server is not taken at its word: the request itself must say so.
  const wanted = (request: OpenRequest): boolean =>
    (tenant === undefined || request.tenant === tenant) &&
    (batch === undefined || request.batch === batch) &&
    (parent === undefined || request.parent === parent) &&
    (kind === undefined || request.kind === kind) &&
    isForRole(request, role);
  const byId = new Map<string, OpenRequest>();
  for await (const page of pagesOf(service, 'listRequests', { tenant, batch, parent, kind, role })) {
    for (const request of page.filter(wanted)) byId.set(request.id, request);
    onProgress?.(byId.size);
  }
  return [...byId.values()];
}

/** One open request, or an approved one that can still be rejected. */
export async function showRequest(service: Service, id: string): Promise<OpenRequest> {
  const taskId = taskOfRequest(id);
  const request = await service.call('getRequest', about(id), { taskId });
  // The ID is checked, because with `--yes` nobody reads what is displayed before it is signed.
  if (request.id === id) return request;
  throw new CountersignError(
    'refused',
    `The server was asked for ${excerpt(id)}, and answered with ${excerpt(String(request.id))}. Check COUNTERSIGN_URL.`,
  );
}
