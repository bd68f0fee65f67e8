import type { Command } from 'commander';
import { loadConfig } from '../../config/load.js';
import { loadSettings } from '../../config/settings.js';
import { prepareDoor } from '../../server/door.js';
import { createLogger } from '../../workers/log.js';
import { configOption } from '../options.js';
import { print } from '../output.js';
import { type Address, addressOption, listen, listenForStop } from '../serving.js';

const ADDRESS = '127.0.0.1:8700';
/** Longer than a load balancer keeps an idle connection, so that it never sends on one that is being closed. */
const KEEP_ALIVE_MS = 65_000;
/** How long a request may take to arrive whole. */
const ARRIVAL_MS = 60_000;

async function serve(options: { config?: string; address: Address }): Promise<void> {
  // This variable is for clients, and would hide the settings of `dev`.
  delete process.env.COUNTERSIGN_URL;
  const log = createLogger(loadSettings().env.COUNTERSIGN_LOG_LEVEL);
  const stopping = listenForStop(() => log.info({}, 'Stopping once open requests have ended.'));
  const door = await prepareDoor({ config: await loadConfig(options.config), log });
  const { server, bound } = await listen(options.address, door.listener);
  server.keepAliveTimeout = KEEP_ALIVE_MS;
  server.requestTimeout = ARRIVAL_MS;
  const url = `http://${bound}`;
  print({ url }, [url]);
  await stopping.whenAsked;
  await door.close(server);
}

export function define(command: Command): void {
  command.addOption(configOption()).addOption(addressOption(ADDRESS)).action(serve);
}
