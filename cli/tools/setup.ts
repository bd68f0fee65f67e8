import { loadConfig } from '../../config/load.js';
import { type Setup, setUp } from '../../config/setup.js';
import type { Logger } from '../../protocol/log.js';
import { note } from '../output.js';

const ignore = (): void => {};
const tell = (fields: object, message: string): void => note(`${message} ${JSON.stringify(fields)}`);
const log: Logger = { debug: ignore, info: ignore, warn: tell, error: tell };

/** The config as a worker would see it, the tools of its MCP servers included. */
export async function withSetup<Result>(
  file: string | undefined,
  work: (setup: Setup) => Result | Promise<Result>,
): Promise<Result> {
  const setup = await setUp(await loadConfig(file), log);
  try {
    return await work(setup);
  } finally {
    await setup.close();
  }
}
