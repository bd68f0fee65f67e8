import type { Command } from 'commander';
import { defineDeployment } from './keys-deployment.js';

export function define(command: Command): void {
  defineDeployment(command.command('deployment'));
}
