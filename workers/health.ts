import type { RequestListener } from 'node:http';
import type { Worker } from './worker.js';

export function healthListener(worker: Worker): RequestListener {
  return async ({ url = '' }, response) => {
    if (url.split('?')[0] !== '/healthz') return void response.writeHead(404).end();
    const health = await worker.health();
    response.writeHead(health.ok ? 200 : 503, { 'content-type': 'application/json' }).end(JSON.stringify(health));
  };
}
