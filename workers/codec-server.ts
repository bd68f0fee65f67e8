// Temporal's codec protocol, through which its UI and CLI read encrypted payloads.
import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage, RequestListener } from 'node:http';
import { json } from 'node:stream/consumers';
import type { Payload, PayloadCodec } from '@temporalio/common';
import { z } from 'zod';
import { CountersignError } from '../protocol/errors.js';
import { limits } from '../protocol/limits.js';

interface CodecAccess {
  /** The first part of the path. A UI without single sign-on can send no other credential. */
  secret: string;
  /** The one origin whose pages may call. */
  origin: string | undefined;
}

const bytes = z.base64().transform((text) => Buffer.from(text, 'base64'));
const bodyShape = z.object({
  payloads: z.array(z.object({ metadata: z.record(z.string(), bytes).nullish(), data: bytes.nullish() })),
});

const base64 = (value: Uint8Array | null | undefined): string => Buffer.from(value ?? []).toString('base64');
const digest = (text: string): Buffer => createHash('sha256').update(text).digest();

function toJson({ metadata, data }: Payload): object {
  const fields = Object.entries(metadata ?? {}).map(([name, value]) => [name, base64(value)]);
  return { metadata: Object.fromEntries(fields), data: base64(data) };
}

async function answer(request: IncomingMessage, codec: PayloadCodec, access: CodecAccess): Promise<[number, object]> {
  const { method, url = '', headers } = request;
  const [, secret = '', action] = url.split(/[/?]/);
  if (headers.origin && headers.origin !== access.origin) return [403, { error: 'This origin is not allowed.' }];
  if (!timingSafeEqual(digest(secret), digest(access.secret))) return [401, { error: 'The secret does not match.' }];
  if (method === 'OPTIONS') return [200, {}];
  if (method !== 'POST' || (action !== 'encode' && action !== 'decode')) {
    return [404, { error: 'POST to /encode or /decode.' }];
  }
  if (!(Number(headers['content-length']) <= limits.codecRequestBytes)) {
    return [413, { error: `Send a Content-Length of at most ${limits.codecRequestBytes}.` }];
  }
  try {
    const { payloads } = bodyShape.parse(await json(request));
    return [200, { payloads: (await codec[action](payloads)).map(toJson) }];
  } catch (error) {
    return [400, { error: error instanceof CountersignError ? error.message : 'The body is not a list of payloads.' }];
  }
}

export function codecListener(codec: PayloadCodec, access: CodecAccess): RequestListener {
  const cors = access.origin && {
    'access-control-allow-origin': access.origin,
    'access-control-allow-headers': 'content-type, x-namespace',
    'access-control-allow-private-network': 'true',
  };
  return async (request, response) => {
    const [status, body] = await answer(request, codec, access);
    response.writeHead(status, { ...cors, 'content-type': 'application/json', 'cache-control': 'no-store' });
    response.end(JSON.stringify(body));
  };
}
