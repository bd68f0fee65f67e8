import type { Command } from 'commander';
import { defineDeployment } from './keys-deployment.js';
import { defineNew } from './keys-new.js';

export function define(command: Command): void {
  defineNew(command.command('new'));
  defineDeployment(command.command('deployment'));
}
