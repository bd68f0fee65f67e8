import type { Command } from 'commander';
import { defineCheck } from '../tools/check.js';
import { defineEval } from '../tools/eval.js';
import { defineList } from '../tools/list.js';
import { defineSearch } from '../tools/search.js';

export function define(command: Command): void {
  defineList(command.command('list'));
  defineSearch(command.command('search'));
  defineCheck(command.command('check'));
  defineEval(command.command('eval'));
}
