// Checks the list that a read has returned, and makes a task of each entry. Nothing here starts one.

import { CountersignError } from '../../protocol/errors.js';
import { checkCount, checkFile, checkRef, type FileRef, type NewFile, refOf } from '../../protocol/files.js';
import { checkLabel, childIdOf } from '../../protocol/ids.js';
import { byteLength, isObject, type Json } from '../../protocol/json.js';
import { limits } from '../../protocol/limits.js';
import type { TaskError } from '../../protocol/task.js';
import { excerpt } from '../../protocol/text.js';
import { fingerprintOf, type Work, workOf } from '../../protocol/work.js';
import type { NewCall } from '../../store/calls.js';
import type { Listed } from '../../store/children.js';
import { keepUploads, readableFiles, unknownFile } from '../../store/files.js';
import type { Task } from '../../store/tasks.js';
import type { Child } from '../../tool-registry/outcome.js';
import type { Services } from '../services.js';
import { asRefused, parseInput } from '../tasks/caller.js';
import { planWork } from '../tasks/one-call.js';

export interface Planned extends Listed {
  work: Work;
  input: Json;
  fingerprint: string;
  /** Set if the child is a direct call. */
  call: NewCall | undefined;
}

export interface Refusal extends Listed {
  agent: string;
  error: TaskError;
}

const FIELDS = { agent: ['id', 'agent', 'goal', 'input', 'files'], tool: ['id', 'tool', 'args'] };

const mistake = (message: string): Error => new CountersignError('invalid_input', message);

export const tooManyChildren = (count: number): Error =>
  mistake(
    `A task may have ${limits.children} children, and this one would have ${count}. Split the work between tasks.`,
  );

/** A malformed list is the tool's mistake and no child's, so the whole list is refused. */
function checkList(list: unknown): asserts list is Child[] {
  if (!Array.isArray(list)) throw mistake('`outcome.delegate` takes a list.');
  if (list.length > limits.children) throw tooManyChildren(list.length);
  const ids = new Set<string>();
  for (const [index, entry] of list.entries()) {
    const place = `child ${index + 1}`;
    if (!isObject(entry)) throw mistake(`The list's ${place} is not an object.`);
    checkLabel(`ID of ${place}`, entry.id);
    if (ids.has(entry.id)) throw mistake(`Two children have the ID "${excerpt(entry.id)}".`);
    ids.add(entry.id);
    const fields = FIELDS['tool' in entry ? 'tool' : 'agent'];
    const stray = Object.keys(entry).find((field) => !fields.includes(field));
    if (stray) throw mistake(`The list's ${place} has "${excerpt(stray)}", and takes only ${fields.join(', ')}.`);
  }
}

/** One child's bytes are stored at a time, so that the transaction which adds all children carries only hashes. */
async function storeFiles(
  { database }: Services,
  { tenant, subject }: Task,
  taskId: string,
  given: (NewFile | FileRef)[],
): Promise<FileRef[]> {
  if (checkCount(given).length === 0) return [];
  const files = await Promise.all(
    given.map((file) => ('data' in Object(file) ? checkFile(file as NewFile) : checkRef(file as FileRef))),
  );
  const named = files.filter((file) => !('data' in file));
  const hashes = named.map(({ sha256 }) => sha256);
  const reader = { tenant, subject, reads: false, approves: false };
  const readable = named.length > 0 ? await readableFiles(database.sql, reader, hashes) : [];
  const hidden = named.find(({ sha256 }) => !readable.includes(sha256));
  if (hidden) throw unknownFile(hidden);
  await database.transaction((sql) => keepUploads(sql, { tenant, taskId }, files));
  return files.map(refOf);
}

async function planChild(services: Services, parent: Task, listed: Listed, child: Child): Promise<Planned> {
  const isCall = 'tool' in child;
  const files = isCall ? [] : await storeFiles(services, parent, listed.taskId, child.files ?? []);
  const work = workOf({ ...child, files });
  return {
    ...listed,
    work,
    fingerprint: fingerprintOf(work),
    input: isCall ? null : await parseInput(services, work),
    call: isCall ? await planWork(services, listed.taskId, parent, work) : undefined,
  };
}

/** A bad child is refused alone, as a line of a run is, so that one broken attachment does not stop a mailbox. */
export async function planChildren(services: Services, parent: Task, list: unknown): Promise<(Planned | Refusal)[]> {
  checkList(list);
  const children: (Planned | Refusal)[] = [];
  let bytes = 0;
  for (const child of list) {
    const listed = { name: child.id, taskId: childIdOf(parent, child.id) };
    const planned = await planChild(services, parent, listed, child).catch(asRefused);
    if ('error' in planned) {
      const agent = excerpt('tool' in child ? `call:${child.tool}` : String(child.agent), 64);
      children.push({ ...listed, agent, error: planned.error });
      continue;
    }
    bytes += byteLength(JSON.stringify(planned.work));
    if (bytes > limits.childrenBytes)
      throw mistake(`The goals, inputs and arguments are over ${limits.childrenBytes} bytes. Give documents as files.`);
    children.push(planned);
  }
  return children;
}
