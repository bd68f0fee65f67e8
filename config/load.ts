import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { createJiti } from 'jiti';
import { CountersignError, messageOf } from '../protocol/errors.js';
import { type Config, defineConfig } from './define.js';

export async function loadConfig(file = 'countersign.config.ts'): Promise<Config> {
  const path = resolve(file);
  if (!existsSync(path)) {
    throw new CountersignError('invalid_config', `There is no ${file}. Run \`countersign init\`, or pass --config.`);
  }
  // The config gets the copy of the library that runs it, whether or not its own folder has one.
  const ours = createRequire(import.meta.url).resolve;
  const alias = { 'countersign/testing': ours('countersign/testing'), countersign: ours('countersign') };
  const loaded = await createJiti(import.meta.url, { alias })
    .import<{ default?: Config }>(path)
    .catch((error: unknown) => {
      throw new CountersignError('invalid_config', `Cannot load ${file}: ${messageOf(error)}`, { cause: error });
    });
  if (loaded.default?.agents ?? loaded.default?.tools ?? loaded.default?.identity) return defineConfig(loaded.default);
  throw new CountersignError('invalid_config', `${file} must end with \`export default defineConfig({ agents })\`.`);
}
