import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { devFolder, devSettingsFile, type Environment } from '../../config/settings.js';

/** Relative, because it is also shown to people. */
export const devFile = (name: string): string => relative('.', join(devFolder(), name));

export const APPROVER_KEY = 'approver.pem';

/** Whole or not at all, and for this user alone. */
function writePrivately(file: string, text: string): void {
  writeFileSync(`${file}.new`, text, { mode: 0o600 });
  renameSync(`${file}.new`, file);
}

export function writeDevFile(name: string, text: string): void {
  writePrivately(devFile(name), text);
}

export function readDevFile(name: string): string | undefined {
  return existsSync(devFile(name)) ? readFileSync(devFile(name), 'utf8') : undefined;
}

/** Made once, so that tasks and signatures outlive a restart. */
export function lasting(name: string, make: () => string): string {
  const text = readDevFile(name) || make();
  writeDevFile(name, text);
  return text;
}

/** The folder ignores itself, so its keys stay out of git whatever the project's own rules say. */
export function makeDevFolder(): void {
  mkdirSync(devFolder(), { recursive: true, mode: 0o700 });
  writeFileSync(devFile('.gitignore'), '*\n');
}

export function writeDevSettings(variables: Environment): void {
  const lines = Object.entries(variables).flatMap(([name, value]) => (value ? `${name}="${value}"\n` : []));
  writePrivately(devSettingsFile(), `# Written again by every \`countersign dev\`.\n${lines.join('')}`);
}
