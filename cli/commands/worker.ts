import type { Command } from 'commander';
import { loadConfig } from '../../config/load.js';
import { loadSettings } from '../../config/settings.js';
import { createLogger } from '../../workers/log.js';
import { installRuntime } from '../../workers/runtime.js';
import { createWorker } from '../../workers/worker.js';
import { asList, configOption } from '../options.js';
import { print } from '../output.js';
import { listenForStop, serveUntil } from '../stopping.js';

interface Options {
  config?: string;
  queues?: string[];
}

async function serve({ config, queues }: Options): Promise<void> {
  const { env, taskQueue } = loadSettings();
  const log = createLogger(env.COUNTERSIGN_LOG_LEVEL);
  const stopping = listenForStop(() => log.info({}, 'Stopping once running activities have ended.'));
  installRuntime(log);
  const worker = await createWorker({ config: await loadConfig(config), queues, log });
  log.info({ taskQueue, queues }, 'The worker is ready.');
  print({ status: 'ready', taskQueue }, []);
  await serveUntil(stopping, worker);
  log.info({}, 'The worker has stopped.');
}

export function define(command: Command): void {
  command
    .addOption(configOption())
    .option('--queues <names>', 'serve only these tool queues, and "loop" for the rest (default: all)', asList)
    .action(serve);
}
