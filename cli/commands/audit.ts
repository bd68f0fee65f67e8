import type { Command } from 'commander';
import { defineExport } from '../audit/export.js';
import { defineVerify } from '../audit/verify.js';

export function define(command: Command): void {
  defineExport(command.command('export'));
  defineVerify(command.command('verify'));
}
