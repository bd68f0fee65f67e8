// A file is stored once for its tenant. Tasks and uploads hold it, and say who may read it.

import { inflateSync } from 'node:zlib';
import { badFile, distinctFiles, type FileRef, isText, kindOf, mistyped, refOf, textOf } from '../protocol/files.js';
import { limits } from '../protocol/limits.js';
import { json, type Sql } from './database.js';

export interface TaskFile extends FileRef {
  tokens: number;
  /** The key of the call that returned the file. Absent for a file that the task began with. */
  call?: string;
}

/** A file with `data` comes from `checkFile`. A file without must be stored already. */
type Storable = FileRef & { data?: Uint8Array };

export const unknownFile = ({ name, sha256 }: Pick<FileRef, 'name' | 'sha256'>): Error =>
  badFile(name, `is not stored, or is not yours to read (${sha256.slice(0, 12)}). Send its bytes.`);

/** Stores the files that are new, and locks the rest against `prune`. Returns each file's tokens, by its hash. */
async function storeFiles(sql: Sql, tenant: string, files: Storable[]): Promise<Map<string, number>> {
  const rows = await sql<{ sha256: string; kind: string; tokens: number }>`
    select sha256, kind, tokens from files
    where tenant = ${tenant} and sha256 = any(${files.map(({ sha256 }) => sha256)}) for key share`;
  const stored = new Map(rows.map((row) => [row.sha256, row]));
  // Files are inserted in one order, so that two transactions with the same new files cannot deadlock.
  for (const file of files.toSorted((a, b) => a.sha256.localeCompare(b.sha256))) {
    const { name, type, sha256 } = file;
    const known = stored.get(sha256);
    if (known && known.kind !== kindOf(type)) throw mistyped(name, type, known.kind);
    if (known) continue;
    if (!file.data) throw unknownFile(file);
    const data = Buffer.from(file.data.buffer, file.data.byteOffset, file.data.length);
    const row = { sha256, kind: kindOf(type), tokens: tokensIn(type, data) };
    await sql`
      insert into files (tenant, sha256, kind, tokens, data) values (${tenant}, ${sha256}, ${row.kind}, ${row.tokens}, ${data})
      on conflict do nothing`;
    stored.set(sha256, row);
  }
  return new Map([...stored].map(([sha256, { tokens }]) => [sha256, tokens]));
}

/**
 * Stores files and gives them to a task, in the transaction that adds the task or holds its lock. The caller must have
 * checked the right to each hash. A `CountersignError` names the file that does not fit. With no files, no statement
 * runs.
 */
export async function attachFiles(
  sql: Sql,
  task: { id: string; tenant: string; files?: TaskFile[] | null },
  files: Storable[] = [],
  call?: string,
): Promise<void> {
  if (files.length === 0) return;
  const before = task.files ?? [];
  const excess = distinctFiles([...before, ...files])[limits.filesPerTask];
  if (excess) throw badFile(excess.name, `is one too many: a task may gather ${limits.filesPerTask} in all.`);
  const tokens = await storeFiles(sql, task.tenant, files);
  const added = distinctFiles(files).map((file) => ({ ...refOf(file), tokens: tokens.get(file.sha256), call }));
  await sql`
    with held as (
      insert into task_files (task_id, tenant, sha256)
      select ${task.id}, ${task.tenant}, unnest(${[...tokens.keys()]}::text[]) on conflict do nothing
    )
    update tasks set files = ${json([...before, ...added])} where id = ${task.id}`;
}

/**
 * Stores files and keeps them for whoever sent them, or for their submission until it is admitted. `sql` is that of a
 * transaction.
 */
export async function keepUploads(
  sql: Sql,
  { tenant, subject = '', taskId = '' }: { tenant: string; subject?: string; taskId?: string },
  files: Storable[],
): Promise<void> {
  const hashes = [...(await storeFiles(sql, tenant, files)).keys()].sort();
  await sql`
    insert into uploads (tenant, sha256, subject, task_id) select ${tenant}, unnest(${hashes}::text[]), ${subject}, ${taskId}
    on conflict (tenant, sha256, subject, task_id) do update set created_at = now()`;
}

interface Reader {
  tenant: string;
  subject: string;
  /** Whether the reader may read all of the tenant's files. */
  reads: boolean;
  /** Whether the reader may see the tenant's requests. */
  approves: boolean;
}

/**
 * The hashes of the files that the reader has uploaded, has in a task of theirs, or finds in a request that they may
 * see. A body is searched as text, because PostgreSQL's operators refuse JSON that has a NUL anywhere in it.
 */
export async function readableFiles(sql: Sql, reader: Reader, hashes: string[]): Promise<string[]> {
  const { tenant, subject, reads, approves } = reader;
  const rows = await sql<{ sha256: string }>`
    select sha256 from files where tenant = ${tenant} and sha256 = any(${hashes}) and (
      ${reads}
      or exists (select from uploads where (tenant, sha256, subject) = (files.tenant, files.sha256, ${subject}))
      or exists (
        select from task_files as held join tasks on tasks.id = task_id
        where (held.tenant, held.sha256) = (files.tenant, files.sha256) and (subject = ${subject} or ${approves} and exists (
          select from requests where task_id = tasks.id and strpos(body::text, held.sha256) > 0
            and (outcome is null or exists (select from calls where key = topic and approved_as(calls) = requests.id))
        ))
      )
    )`;
  return rows.map(({ sha256 }) => sha256);
}

export async function loadFile(
  sql: Sql,
  tenant: string,
  sha256: string,
): Promise<{ type: string; data: Uint8Array } | undefined> {
  const [file] = await sql<{ type: string; data: Buffer }>`
    select kind as type, data from files where tenant = ${tenant} and sha256 = ${sha256}`;
  return file;
}

/** What a file takes of a model's context. Providers differ, so the count is rough. */
const TOKENS = { image: 1600, page: 2000 };
const BYTES = { textToken: 3, page: 50_000, anyToken: 2000 };
/** A stranger wrote the file, so the work on it is bounded. */
const MOST = { pages: 100_000, streams: 100, streamBytes: 1024 * 1024 };

const countPages = (text: string): number => text.match(/\/Type\s{0,9}\/Page\b/g)?.length ?? 0;

function inflated(data: Buffer): string {
  try {
    return inflateSync(data, { maxOutputLength: MOST.streamBytes }).toString('latin1');
  } catch {
    return '';
  }
}

/** Since PDF 1.5, pages may be listed in compressed streams. Where none is found, as in an encrypted file, size decides. */
function pagesIn(data: Buffer): number {
  const text = data.toString('latin1');
  let pages = countPages(text);
  let streams = 0;
  for (const { index } of text.matchAll(/\/ObjStm\b/g)) {
    if (++streams > MOST.streams) break;
    const start = text.indexOf('\n', text.indexOf('stream', index)) + 1;
    pages += countPages(inflated(data.subarray(start, start + MOST.streamBytes)));
  }
  return Math.min(pages, MOST.pages) || Math.ceil(data.length / BYTES.page);
}

/** Every file also costs tokens by its size, which bounds the bytes that one prompt can hold. */
export function tokensIn(type: string, data: Buffer): number {
  if (isText(type)) return Math.ceil(Buffer.byteLength(textOf(data)) / BYTES.textToken);
  const seen = type === 'application/pdf' ? pagesIn(data) * TOKENS.page : TOKENS.image;
  return Math.max(seen, Math.ceil(data.length / BYTES.anyToken));
}
