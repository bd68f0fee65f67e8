import { createHmac } from 'node:crypto';
import { z } from 'zod';
import { hookNameOf, type Notify, type Selective } from '../config/hooks.js';
import { EVENT_TYPES, type TaskEvent } from '../protocol/events.js';
import { checked } from '../tool-registry/checking.js';

export interface WebhookOptions {
  url: string;
  /** `whsec_` and then 24 random bytes or more, in base64. */
  secret: string;
  /** By default the webhook gets every event. */
  types?: TaskEvent['type'][];
}

const SECRET_FORM = 'expected whsec_ and 24 bytes or more in base64, such as whsec_$(openssl rand -base64 32)';

export const httpUrl = z
  .url({ protocol: /^https?$/, abort: true, error: 'expected an http or https URL' })
  .transform((url) => new URL(url))
  .refine(({ username, password }) => !username && !password, 'it cannot hold a user name or a password');

const shape = z.strictObject({
  url: httpUrl,
  secret: z
    .string(SECRET_FORM)
    .transform((secret) => secret.trim().replace(/^whsec_/, ''))
    .pipe(z.base64(SECRET_FORM).min(32, SECRET_FORM))
    .transform((secret) => Buffer.from(secret, 'base64')),
  types: z.array(z.enum(EVENT_TYPES)).min(1, 'name a type, or leave this out to get every event').optional(),
});

/**
 * Follows no redirect. A failure names only its code, since its message may quote the URL, which often holds a token.
 */
export function postJson(
  receiver: string,
  url: URL,
  { body, headers, signal }: { body: string; headers?: Record<string, string>; signal: AbortSignal },
): Promise<Response> {
  const request = { method: 'POST', headers: { 'content-type': 'application/json', ...headers }, body, signal };
  return fetch(url, { ...request, redirect: 'manual' }).catch((error: Error & { cause?: { code?: string } }) => {
    throw new Error(`${receiver} could not be reached (${error.cause?.code ?? error.name}).`);
  });
}

/** A `notify` hook that posts each event as JSON, signed as Standard Webhooks lays down. */
export function webhook(options: WebhookOptions): Notify {
  const { url, secret, types } = checked('The webhook', shape, options);
  const selective: Selective = {
    hookName: hookNameOf('webhook', url.href),
    wants: ({ type }) => types?.includes(type) ?? true,
  };
  const notify: Notify = async (event, { signal }) => {
    // A worker checks `wants` itself, but a config's own function that calls this hook does not.
    if (!selective.wants(event)) return;
    const body = JSON.stringify(event);
    const timestamp = String(Math.floor(Date.now() / 1000));
    const signature = createHmac('sha256', secret).update(`${event.id}.${timestamp}.${body}`).digest('base64');
    const headers = { 'webhook-id': event.id, 'webhook-timestamp': timestamp, 'webhook-signature': `v1,${signature}` };
    const response = await postJson('The webhook', url, { body, headers, signal });
    await response.body?.cancel();
    if (!response.ok) throw new Error(`The webhook answered ${response.status}, and only 2xx counts as delivered.`);
  };
  return Object.assign(notify, selective);
}
