// The inbox as static files: the page that the build has bundled, and an index.html that names its door.
import { readFileSync } from 'node:fs';
import type { RequestListener } from 'node:http';
import { CountersignError } from '../protocol/errors.js';
import { hashOf } from '../protocol/hash.js';
import type { Passkey } from '../protocol/passkey.js';

export interface PageSettings {
  door: string;
  /** For `dev` and the test kit: the page signs as this passkey, with the key that `linkWithKey` brings it. */
  standIn?: Passkey;
}

export interface Page {
  files: Map<string, { type: string; text: string }>;
  headers: Record<string, string>;
}

const LOOPBACK = /^(localhost|127\.0\.0\.1)$/;

/** The result goes into a content security policy, where a semicolon or a star would mean something. */
function doorOf(given: string): URL {
  const url = URL.canParse(given) ? new URL(given) : undefined;
  const isSafe = url?.protocol === 'https:' || (url?.protocol === 'http:' && LOOPBACK.test(url.hostname));
  if (url && isSafe && /^[a-z\d.-]+$/.test(url.hostname) && url.href === url.origin + url.pathname) return url;
  throw new CountersignError(
    'invalid_input',
    "The door's URL must be plain, and https except on localhost, such as https://countersign.example.com.",
  );
}

const attribute = (text: string): string => text.replace(/[&"<>]/g, (mark) => `&#${mark.charCodeAt(0)};`);

const bundled = (name: string): string =>
  readFileSync(new URL(`dist/inbox/${name}`, import.meta.resolve('countersign/package.json')), 'utf8');

export function pageFor({ door: given, standIn }: PageSettings): Page {
  const door = doorOf(given);
  const settings: PageSettings = {
    door: door.href.replace(/\/$/, ''),
    standIn: standIn && { id: standIn.id, origin: standIn.origin },
  };
  const script = bundled('main.js');
  const style = bundled('main.css');
  // The version goes into each URL, so that no host's cache serves an old script to a new page.
  const version = hashOf([script, style]).slice(0, 12);
  const policy = [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self' blob:",
    `connect-src ${door.origin}`,
    "base-uri 'none'",
    "form-action 'none'",
    "require-trusted-types-for 'script'",
  ].join('; ');
  const html = `<!doctype html>
<html lang="en">
  <head>
    <meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="${policy}">
    <meta name="viewport" content="width=device-width, initial-scale=1, viewport-fit=cover">
    <meta name="color-scheme" content="light dark">
    <meta name="referrer" content="no-referrer">
    <meta name="countersign" content="${attribute(JSON.stringify(settings))}">
    <title>Countersign</title>
    <link rel="icon" href="icon.svg">
    <link rel="stylesheet" href="main.css?${version}">
    <script type="module" src="main.js?${version}"></script>
  </head>
  <body>
    <noscript>The inbox needs JavaScript, to work out on your own device what you sign.</noscript>
  </body>
</html>
`;
  return {
    files: new Map([
      ['index.html', { type: 'text/html', text: html }],
      ['main.js', { type: 'text/javascript', text: script }],
      ['main.css', { type: 'text/css', text: style }],
      ['icon.svg', { type: 'image/svg+xml', text: bundled('icon.svg') }],
    ]),
    headers: {
      // Browsers take `frame-ancestors` only from a header.
      'content-security-policy': `${policy}; frame-ancestors 'none'`,
      'cross-origin-opener-policy': 'same-origin',
      'cross-origin-resource-policy': 'same-origin',
      'x-content-type-options': 'nosniff',
      'cache-control': 'no-cache',
    },
  };
}

export function inboxListener(settings: PageSettings): RequestListener {
  const { files, headers } = pageFor(settings);
  return ({ method, url = '' }, response) => {
    const file = files.get(url.split('?')[0]?.slice(1) || 'index.html');
    if (!file) response.writeHead(404).end();
    else if (method !== 'GET' && method !== 'HEAD') response.writeHead(405, { allow: 'GET, HEAD' }).end();
    else response.writeHead(200, { ...headers, 'content-type': `${file.type}; charset=utf-8` }).end(file.text);
  };
}
