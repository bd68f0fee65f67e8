import { randomInt } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import getPort, { clearLockedPorts } from 'get-port';

export const LOOPBACK = '127.0.0.1';

/** Below the range given to outgoing connections, one of which could take the port during a restart. */
const randomPort = (): number => randomInt(15_000, 32_768);

/** The last run's port if it is still free, so that other terminals and workers keep their addresses. */
export async function choosePort(dataDir: string, name: string): Promise<number> {
  const file = join(dataDir, `${name}.port`);
  const previous = existsSync(file) ? Number(readFileSync(file, 'utf8')) : 0;
  // get-port would otherwise withhold a port that this process used a moment ago.
  clearLockedPorts();
  const port = await getPort({ host: LOOPBACK, port: [previous || randomPort(), randomPort(), randomPort()] });
  writeFileSync(file, String(port));
  return port;
}
