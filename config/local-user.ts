import { hostname, userInfo } from 'node:os';

/** Whom a command puts on record when it is given no name. Nothing verifies it. */
export function localUser(): string {
  try {
    return `${userInfo().username}@${hostname()}`;
  } catch {
    // A container may run under an ID that has no name.
    return `uid ${process.getuid?.()}@${hostname()}`;
  }
}
