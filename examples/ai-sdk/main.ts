import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { runAgent } from './agent.js';

function setting(name: string): string {
  const value = process.env[name];
  if (value) return value;
  console.error(`Set ${name}, as README.md shows.`);
  process.exit(2);
}

const door = { url: setting('COUNTERSIGN_URL'), token: setting('COUNTERSIGN_TOKEN') };
const provider = createOpenAICompatible({
  name: 'model',
  baseURL: setting('MODEL_URL'),
  apiKey: process.env.MODEL_KEY,
});
console.log(await runAgent(provider(setting('MODEL')), process.argv[2] ?? 'Pay the invoice INV-1001.', door));
