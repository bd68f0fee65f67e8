import { loadConfig } from '../../config/load.js';
import { type Setup, setUp } from '../../config/setup.js';
import { createLogger } from '../../workers/log.js';

/** The config as a worker would see it, the tools of its MCP servers included. */
export async function withSetup<Result>(
  file: string | undefined,
  work: (setup: Setup) => Result | Promise<Result>,
): Promise<Result> {
  const setup = await setUp(await loadConfig(file), createLogger('warn'));
  try {
    return await work(setup);
  } finally {
    await setup.close();
  }
}
