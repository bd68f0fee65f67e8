import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Command } from 'commander';
import { CountersignError, messageOf } from '../../protocol/errors.js';
import { inboxListener, pageFor } from '../../server/inbox.js';
import { note, print } from '../output.js';
import { type Address, addressOption, listen, listenForStop } from '../serving.js';

const ADDRESS = '127.0.0.1:8701';

async function write(folder: string, door: string): Promise<void> {
  const { files, headers } = pageFor({ door });
  const texts = new Map([...files].map(([name, { text }]) => [name, text]));
  // Netlify and Cloudflare read this file. For any other host, it lists the headers to set.
  texts.set('_headers', ['/*\n', ...Object.entries(headers).map(([name, value]) => `  ${name}: ${value}\n`)].join(''));
  try {
    await mkdir(folder, { recursive: true });
    for (const [name, text] of texts) await writeFile(join(folder, name), text);
  } catch (error) {
    throw new CountersignError('invalid_input', `Cannot write the page: ${messageOf(error)}.`);
  }
  const written = [...texts.keys()].map((name) => join(folder, name));
  print({ files: written }, written);
  note("Serve these on an origin of their own, and name that in the config's `inbox: { origin }`.");
}

async function serve(address: Address, door: string): Promise<void> {
  const stopping = listenForStop(() => {});
  const { server, bound } = await listen(address, inboxListener({ door }));
  // Browsers make no passkey for an IP address.
  const url = `http://${bound.replace(/^(127\.0\.0\.1|0\.0\.0\.0):/, 'localhost:')}`;
  print({ url }, [url]);
  await stopping.whenAsked;
  server.close().closeAllConnections();
}

export function define(command: Command): void {
  command
    .requiredOption('--door <url>', "the HTTP door, as approvers' browsers reach it")
    .option('--out <folder>', 'write the page for a static host, and serve nothing')
    .addOption(addressOption(ADDRESS).conflicts('out'))
    .action(({ door, out, address: given }: { door: string; out?: string; address: Address }) =>
      out === undefined ? serve(given, door) : write(out, door),
    );
}
