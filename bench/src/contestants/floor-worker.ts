import { serveTemporal } from './temporal-worker.js';

await serveTemporal('floor', { activities: { nothing: async (): Promise<void> => {} } });
