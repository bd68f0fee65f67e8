import type { Command } from 'commander';
import { examineConfig } from '../doctor/config.js';
import { examineKeys } from '../doctor/keys.js';
import { examineDatabase, examineTemporal } from '../doctor/servers.js';
import { table } from '../format.js';
import { withLink } from '../link.js';
import { configOption } from '../options.js';
import { print } from '../output.js';

async function doctor({ config }: { config?: string }): Promise<void> {
  const { findings, queues } = await examineConfig(config);
  const others = await withLink((link) =>
    Promise.all([examineKeys(link.settings), examineDatabase(link), examineTemporal(link, queues)]),
  );
  const checks = [...findings, ...others.flat()];
  const ok = checks.every(({ status }) => status !== 'failed');
  print({ ok, checks }, table(checks.map(({ status, check, detail }) => [status, check, detail])));
  if (!ok) process.exitCode = 1;
}

export function define(command: Command): void {
  command.addOption(configOption()).action(doctor);
}
