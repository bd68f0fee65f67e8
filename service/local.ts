// The service in the caller's own process. Whoever has the database may do everything, and nobody has verified who they are.

import { setMaxListeners } from 'node:events';
import { localUser, type Settings } from '../config/settings.js';
import { CountersignError } from '../protocol/errors.js';
import { checkSchema } from '../store/schema.js';
import { createLink } from '../temporal/link.js';
import { type Context, contextOf } from './operation.js';
import { type Input, type Name, OPERATIONS, type Output, perform } from './table.js';

export interface Asking {
  /** A token to send in place of the client's own. */
  token?: string;
  /** Who goes on record, where no door verifies the token. Default: this process's user and host. */
  by?: string;
  /** The task that the call is about. At a door, the client then sends the token that started that task. */
  taskId?: string;
}

/** The service has the same interface over HTTP as in the process. */
export interface Service {
  settings: Settings;
  call<Of extends Name>(name: Of, input: Input<Of>, asking?: Asking): Promise<Output<Of>>;
  close(): Promise<void>;
}

const NO_WAY_IN =
  "Set COUNTERSIGN_URL to a door, or DATABASE_URL beside Temporal's address, or run this beside `countersign dev`. Temporal alone is not enough.";

export function localService(settings: Settings, log: Context['log'] = { warn() {} }): Service {
  const link = createLink(settings);
  const closing = new AbortController();
  // Every open wait listens for this signal.
  setMaxListeners(0, closing.signal);
  let opening: Promise<Context> | undefined;

  async function open(): Promise<Context> {
    if (!link.database) throw new CountersignError('invalid_config', NO_WAY_IN);
    await checkSchema(link.database.sql);
    return contextOf(link, link.database, log);
  }

  return {
    settings,
    async call(name, input, { token, by = localUser() } = {}) {
      opening ??= open().catch((error: unknown) => {
        opening = undefined;
        throw error;
      });
      const caller = {
        tenant: undefined,
        scopes: undefined,
        subject: by,
        verified: false,
        token,
        reads: true,
        operates: true,
        approves: true,
        left: closing.signal,
        waiting: <Result>(wait: () => Promise<Result>) => wait(),
        spend() {},
      };
      const output = await perform(await opening, caller, name, input);
      // The output goes through JSON, so that it is the very answer that the door would give.
      return OPERATIONS[name].file === 'answer' ? output : JSON.parse(JSON.stringify(output));
    },
    close() {
      closing.abort();
      return link.close();
    },
  };
}
