import type { Command } from 'commander';
import { loadSettings } from '../../config/settings.js';
import { describeExcess, type Room, roomOf } from '../../engine/room.js';
import { CountersignError } from '../../protocol/errors.js';
import { formatMoney, fromMinor } from '../../protocol/money.js';
import { publishedConfig } from '../../store/configs.js';
import type { Sql } from '../../store/database.js';
import { spendingTenants } from '../../store/spending.js';
import { withDatabase } from '../database.js';
import { table } from '../format.js';
import { print } from '../output.js';

const SUMS = ['spent', 'reserved', 'left', 'held'] as const;
const HEADING = ['TENANT', 'LIMIT', 'TOOLS', 'PAYEE', ...SUMS.map((sum) => sum.toUpperCase()), 'WHAT GOES OVER'];

async function readRooms(sql: Sql, tenant: string | undefined): Promise<Room[]> {
  const config = await publishedConfig(sql, loadSettings().taskQueue);
  if (!config) throw new CountersignError('unavailable', 'No worker has published its limits yet. Start one.');
  const { limits } = config;
  if (tenant !== undefined) return roomOf(sql, limits, [tenant]);
  const spending = await spendingTenants(sql, Math.max(0, ...limits.map(({ windowMs }) => windowMs)));
  // `*` is no tenant's name, so it gets the general limits with nothing used.
  return roomOf(sql, limits, [...new Set([...spending, ...limits.flatMap(({ tenants }) => tenants ?? []), '*'])]);
}

function jsonOf(room: Room): object {
  const { max, per, tools, by, whenExceeded } = room.limit;
  return {
    ...{ tenant: room.tenant, currency: max.currency, max: max.value, per, tools, by, payee: room.payee },
    ...Object.fromEntries(SUMS.map((sum) => [sum, fromMinor(room[sum], max.currency).value])),
    whenExceeded: typeof whenExceeded === 'string' ? whenExceeded : whenExceeded.rules,
  };
}

function rowOf(room: Room): string[] {
  const { tenant, limit, payee } = room;
  return [
    tenant === '*' ? '(any other)' : tenant,
    `${formatMoney(limit.max)} per ${limit.per}`,
    limit.tools?.join(', ') ?? 'all',
    limit.by ? (payee ?? '(any other)') : 'all together',
    ...SUMS.map((sum) => formatMoney(fromMinor(room[sum], limit.max.currency))),
    describeExcess(limit),
  ];
}

export function define(command: Command): void {
  command.option('--tenant <tenant>', 'only this tenant').action(async ({ tenant }: { tenant?: string }) => {
    const rooms = await withDatabase(({ sql }) => readRooms(sql, tenant));
    const lines = table([HEADING, ...rooms.map(rowOf)], [4, 5, 6, 7]);
    print(rooms.map(jsonOf), rooms.length > 0 ? lines : ['No limit is configured.']);
  });
}
