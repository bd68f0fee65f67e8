import type { Config } from '../../config/define.js';
import { loadConfig } from '../../config/load.js';
import { type Setup, setUp } from '../../config/setup.js';
import { createLogger } from '../../workers/log.js';

/** The config as a worker would see it, the tools of its MCP servers included. */
export async function withSetup<Result>(
  file: string | undefined,
  work: (setup: Setup, config: Config) => Result | Promise<Result>,
): Promise<Result> {
  const config = await loadConfig(file);
  const setup = await setUp(config, createLogger('warn'));
  try {
    return await work(setup, config);
  } finally {
    await setup.close();
  }
}
