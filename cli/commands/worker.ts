import type { Command } from 'commander';
import { loadConfig } from '../../config/load.js';
import { loadSettings } from '../../config/settings.js';
import { createWorker } from '../../workers/create.js';
import { createLogger } from '../../workers/log.js';
import { installRuntime } from '../../workers/runtime.js';
import { asList, configOption } from '../options.js';
import { print } from '../output.js';
import { type Address, asAddress, freeAddress, healthListener, listen, listenForStop, serveUntil } from '../serving.js';

interface Options {
  config?: string;
  queues?: string[];
  healthAddress?: Address;
  metricsAddress?: Address;
}

async function serve({ config, queues, healthAddress, metricsAddress }: Options): Promise<void> {
  const { env, taskQueue } = loadSettings();
  const log = createLogger(env.COUNTERSIGN_LOG_LEVEL);
  const stopping = listenForStop(() => log.info({}, 'Stopping once running activities have ended.'));
  const metrics = metricsAddress && (await freeAddress(metricsAddress));
  installRuntime(log, metrics);
  const worker = await createWorker({ config: await loadConfig(config), queues, log });
  const health = healthAddress && (await listen(healthAddress, healthListener(worker))).bound;
  log.info({ taskQueue, queues, health, metrics }, 'The worker is ready.');
  print({ status: 'ready', taskQueue, health, metrics }, []);
  await serveUntil(stopping, worker);
  log.info({}, 'The worker has stopped.');
}

export function define(command: Command): void {
  command
    .addOption(configOption())
    .option('--queues <names>', 'serve only these tool queues, and "loop" for the rest (default: all)', asList)
    .option('--health-address <host:port>', 'answer GET /healthz there', asAddress)
    .option('--metrics-address <host:port>', 'serve Prometheus metrics there, at /metrics', asAddress)
    .action(serve);
}
