import type { Command } from 'commander';
import type { Setup } from '../../config/setup.js';
import { examine, type Finding } from '../../service/doctor/finding.js';
import { examineHolds, examineNotices } from '../../service/doctor/holds.js';
import { schedulesFire } from '../../service/doctor/schedules.js';
import { examineDatabase, examineTemporal, storesAgree } from '../../service/doctor/servers.js';
import type { Link } from '../../service/maintenance/index.js';
import { withLink } from '../../service/maintenance/index.js';
import { examineConfig, examineKeys } from '../doctor/config.js';
import { table } from '../format.js';
import { configOption } from '../options.js';
import { print } from '../output.js';

async function examineDeployment(link: Link, setup: Setup | undefined): Promise<Finding[]> {
  const queues = [...(setup?.queues.keys() ?? [])];
  const parts = await Promise.all([examineKeys(link.settings), examineDatabase(link), examineTemporal(link, queues)]);
  const findings = parts.flat();
  const passed = (name: string): boolean => findings.some(({ check, status }) => check === name && status === 'ok');
  const schedules: Finding =
    setup && passed('migrations') && passed('temporal')
      ? await examine('schedules', () => schedulesFire(link, setup))
      : { check: 'schedules', status: 'skipped', detail: 'It needs the config and both servers.' };
  const stores =
    passed('migrations') && passed('temporal') ? [await examine('both stores', () => storesAgree(link))] : [];
  const waiting = passed('migrations') ? [...(await examineHolds(link)), await examineNotices(link)] : [];
  return [...findings, ...stores, schedules, ...waiting];
}

async function doctor({ config }: { config?: string }): Promise<void> {
  const { findings, setup } = await examineConfig(config);
  const checks = [...findings, ...(await withLink((link) => examineDeployment(link, setup)))];
  const ok = checks.every(({ status }) => status !== 'failed');
  print({ ok, checks }, table(checks.map(({ status, check, detail }) => [status, check, detail])));
  if (!ok) process.exitCode = 1;
}

export function define(command: Command): void {
  command.addOption(configOption()).action(doctor);
}
