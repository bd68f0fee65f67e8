import { randomBytes } from 'node:crypto';
import type { Command } from 'commander';
import { parsePayloadKeys, payloadCodec } from '../../auth/payload-codec.js';
import { loadSettings } from '../../config/settings.js';
import { CountersignError } from '../../protocol/errors.js';
import { excerpt } from '../../protocol/text.js';
import { codecListener } from '../../workers/codec-server.js';
import { print } from '../output.js';
import { type Address, addressOption, listen, listenForStop } from '../serving.js';

const ADDRESS = '127.0.0.1:8888';

function originOf(url: string): string {
  if (/^https?:\/\//i.test(url) && URL.canParse(url)) return new URL(url).origin;
  throw new CountersignError('invalid_input', `"${excerpt(url)}" is not the UI's URL, such as http://localhost:8233.`);
}

async function serve(options: { address: Address; ui?: string }): Promise<void> {
  const { env, payloadKeys } = loadSettings();
  const keys = parsePayloadKeys(payloadKeys);
  if (keys.size === 0) {
    throw new CountersignError('invalid_config', "COUNTERSIGN_PAYLOAD_KEYS is not set. Set it to the workers' value.");
  }
  const secret = env.COUNTERSIGN_CODEC_SECRET ?? randomBytes(24).toString('base64url');
  if (!/^[\w-]{32,}$/.test(secret)) {
    throw new CountersignError('invalid_config', 'COUNTERSIGN_CODEC_SECRET needs 32 or more letters and digits.');
  }
  const ui = options.ui ?? env.COUNTERSIGN_UI_URL;
  const origin = ui && originOf(ui);
  const { bound } = await listen(options.address, codecListener(payloadCodec(keys), { secret, origin }));
  const stopping = listenForStop(() => {});
  const endpoint = `http://${bound}/${secret}`;
  print({ endpoint, origin: origin ?? null }, [
    endpoint,
    origin
      ? `Enter it as the codec server in the Temporal UI at ${origin}. Whoever has it can read every task.`
      : 'No browser may call it. Pass --ui for that.',
  ]);
  await stopping.whenAsked;
}

export function define(command: Command): void {
  command
    .addOption(addressOption(ADDRESS))
    .option('--ui <url>', 'the Temporal UI that may call it (default: COUNTERSIGN_UI_URL)')
    .action(serve);
}
