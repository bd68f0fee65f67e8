import { createHmac } from 'node:crypto';
import { z } from 'zod';
import type { Config } from '../config/define.js';
import { checked } from '../tool-registry/checking.js';

export interface WebhookOptions {
  url: string;
  /** `whsec_` and then 24 random bytes or more, in base64. */
  secret: string;
}

const SECRET_FORM = 'expected whsec_ and 24 bytes or more in base64, such as whsec_$(openssl rand -base64 32)';

const shape = z.strictObject({
  url: z
    .url({ protocol: /^https?$/, abort: true, error: 'expected an http or https URL' })
    .transform((url) => new URL(url))
    .refine(({ username, password }) => !username && !password, 'it cannot hold a user name or a password'),
  secret: z
    .string(SECRET_FORM)
    .transform((secret) => secret.trim().replace(/^whsec_/, ''))
    .pipe(z.base64(SECRET_FORM).min(32, SECRET_FORM))
    .transform((secret) => Buffer.from(secret, 'base64')),
});

/** Only the code of a failure: its message may quote the URL, which often holds a token. */
function unreachable(error: Error & { cause?: { code?: string } }): never {
  throw new Error(`The webhook could not be reached (${error.cause?.code ?? error.name}).`);
}

/** A `notify` hook that posts each event as JSON, signed as Standard Webhooks lays down. */
export function webhook(options: WebhookOptions): NonNullable<Config['notify']> {
  const { url, secret } = checked('The webhook', shape, options);
  return async (event, { signal }) => {
    const body = JSON.stringify(event);
    const timestamp = String(Math.floor(Date.now() / 1000));
    const signature = createHmac('sha256', secret).update(`${event.id}.${timestamp}.${body}`).digest('base64');
    const headers = {
      'content-type': 'application/json',
      'webhook-id': event.id,
      'webhook-timestamp': timestamp,
      'webhook-signature': `v1,${signature}`,
    };
    const response = await fetch(url, { method: 'POST', headers, body, signal, redirect: 'manual' }).catch(unreachable);
    await response.body?.cancel();
    if (!response.ok) throw new Error(`The webhook answered ${response.status}, and only 2xx counts as delivered.`);
  };
}
