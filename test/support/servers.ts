import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startServices } from '../../local/services.js';
import { createTemplate } from './template.js';

/** One Temporal and one PostgreSQL for the whole run. Each test file gets a namespace and a database in them. */
export default async function setup({ provide }) {
  // Temporal is written in Go, and spends less CPU on garbage when it may use more memory.
  process.env.GOGC ??= '400';
  const dataDir = await mkdtemp(join(tmpdir(), 'countersign-tests-'));
  const { temporalAddress, databaseUrl, stop } = await startServices({
    dataDir,
    onProgress: console.error,
  });
  await createTemplate(databaseUrl);
  provide('servers', { temporalAddress, databaseUrl });
  return async () => {
    await stop();
    await rm(dataDir, { recursive: true, force: true });
  };
}
