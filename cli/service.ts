import { peekClaims } from '../auth/identity.js';
import { openService } from '../client/calls.js';
import { loadSettings } from '../config/settings.js';
import type { Service } from '../service/local.js';
import { note } from './output.js';

/** Through the door if `COUNTERSIGN_URL` is set, and else in this process. `token` is a command's own `--token`. */
export async function withService<Result>(
  work: (service: Service) => Promise<Result>,
  token?: string,
): Promise<Result> {
  const settings = loadSettings();
  const devToken = async (): Promise<string | undefined> => (await import('./dev/folder.js')).mintDevToken();
  const log = { warn: ({ cause }: { cause?: unknown }, message: string): void => note(`${message} ${cause}`) };
  const service = openService(settings, token?.trim() ?? settings.env.COUNTERSIGN_TOKEN ?? devToken, log);
  try {
    return await work(service);
  } finally {
    await service.close();
  }
}

/** The subject is how an approver is known, and so what keeps them from signing their own undo or release. */
export function askerOf({
  by,
  token = loadSettings().env.COUNTERSIGN_TOKEN,
}: {
  by?: string;
  token?: string;
}): string | undefined {
  return by ?? (token && String(peekClaims(token.trim()).sub));
}

/** How many tasks or requests a command acts on at a time. */
export const AT_ONCE = 8;
