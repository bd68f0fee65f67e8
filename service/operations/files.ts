import { z } from 'zod';
import { CountersignError } from '../../protocol/errors.js';
import { checkFile, refOf } from '../../protocol/files.js';
import { limits } from '../../protocol/limits.js';
import * as shapes from '../../protocol/shapes.js';
import { keepUploads, loadFile, readableFiles } from '../../store/files.js';
import { reaches } from '../caller.js';
import { operation, tenant } from '../operation.js';
import { tenantOfCaller } from '../submit.js';

const bytes = z.custom<Uint8Array>((value) => value instanceof Uint8Array, 'expected bytes');

export const FILE_OPERATIONS = {
  addFile: operation({
    summary: 'Store a PDF, an image or a text, so that a task can be started with it',
    route: 'POST /v1/files',
    file: 'body',
    inQuery: ['name'],
    who: 'callers',
    input: z.strictObject({ name: z.string(), type: z.string().optional(), data: bytes }),
    output: shapes.file,
    async run(context, caller, given) {
      const file = await checkFile(given);
      caller.spend(Math.floor(file.data.length / limits.fileBytesPerRequest));
      // A name in someone's own words gives no right to a file.
      const holder = { tenant: tenantOfCaller(context, caller), subject: caller.verified ? caller.subject : undefined };
      await context.database.transaction((sql) => keepUploads(sql, holder, [file]));
      return refOf(file);
    },
  }),

  getFile: operation({
    summary: "Fetch a file of one's own, of a task that one may read, or of a request that one may see",
    route: 'GET /v1/files/{sha256}',
    file: 'answer',
    who: 'approvers',
    input: z.strictObject({ sha256: shapes.file.shape.sha256, tenant }),
    output: z.object({ type: z.string(), data: bytes }),
    async run(context, caller, { sha256, tenant: named }) {
      const { sql } = context.database;
      const reader = { ...caller, tenant: named ?? tenantOfCaller(context, caller) };
      const mayRead = reaches(caller, named) && (await readableFiles(sql, reader, [sha256])).length > 0;
      const file = mayRead && (await loadFile(sql, reader.tenant, sha256));
      if (file) return file;
      throw new CountersignError('not_found', `There is no file ${sha256} that you may read.`);
    },
  }),
};
