import { excerpt } from '../../protocol/text.js';
import type { McpServer } from './server.js';

/** Turns what a server or its transport said into one short line with none of the server's secrets. */
export type Redact = (text: string) => string;

// Hiding anything shorter would garble ordinary words and numbers.
const SHORTEST_SECRET = 4;
const SHORTEST_SECRET_IN_PATH = 8;
const MESSAGE_CHARS = 1000;

function secretsOf(server: McpServer): string[] {
  if (!('url' in server)) return Object.values(server.env ?? {});
  const { pathname, search, searchParams } = new URL(server.url);
  return [
    ...Object.values(server.headers ?? {}),
    ...pathname.split('/').filter((segment) => segment.length >= SHORTEST_SECRET_IN_PATH),
    ...search.slice(1).split('&'),
    ...searchParams.values(),
  ];
}

export function redactorFor(server: McpServer): Redact {
  // Word by word too, since a server may quote the token without its "Bearer", or one line of a key.
  const secrets = secretsOf(server)
    .flatMap((secret) => [secret, ...secret.split(/\s+/)])
    .filter((secret) => secret.length >= SHORTEST_SECRET)
    .flatMap((secret) => [secret, JSON.stringify(secret).slice(1, -1), encodeURIComponent(secret.toWellFormed())])
    .sort((a, b) => b.length - a.length);
  return (text) => {
    const hidden = secrets.reduce((rest, secret) => rest.replaceAll(secret, '***'), text);
    return excerpt(hidden.replace(/:\/\/[^\s/@]+@/g, '://***@'), MESSAGE_CHARS);
  };
}
