import { openAICompatible } from '../../models/openai-compatible.js';

export function setting(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`Set ${name}. See "A small model" in bench/README.md.`);
  return value;
}

const baseURL = setting('COUNTERSIGN_MODEL_URL');
export const model = openAICompatible({
  baseURL,
  model: process.env.COUNTERSIGN_MODEL ?? 'local',
  dialect: 'llama.cpp',
});

/** Calls one of llama-server's own endpoints, which lie beside `/v1`. */
export async function llama(path: string, body?: object) {
  const response = await fetch(new URL(path, baseURL), body && { method: 'POST', body: JSON.stringify(body) });
  if (!response.ok) throw new Error(`${path} answered ${response.status}: ${await response.text()}`);
  return response.json();
}
