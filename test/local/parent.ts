// Uses the services as `dev` does. It reports on descriptor 3, so that the tests can see that stdout stays empty.
import { once } from 'node:events';
import { writeSync } from 'node:fs';
import { startServices } from '../../local/services.js';
import { query } from './helpers.js';

const report = (message) => writeSync(3, `${JSON.stringify(message)}\n`);
const interrupted = once(process, 'SIGINT');
const services = await startServices({
  dataDir: process.argv[2],
  onProgress: (progress) => report({ progress }),
}).catch((error) => {
  if (error.code !== 'unavailable') throw error;
  process.exit(1);
});
report({ ready: services });

await interrupted;
report({ afterInterrupt: await query(services.databaseUrl, 'select 1 as up') });
await services.stop();
