import type { Command } from 'commander';
import { showRequest } from '../../client/calls.js';
import { print } from '../output.js';
import { withService } from '../service.js';
import { describeRequest } from '../signing/request-view.js';

export function define(command: Command): void {
  command.argument('<request>', 'a request ID, as `pending` lists it').action(async (id: string) => {
    const request = await withService((service) => showRequest(service, id));
    print(request, describeRequest(request));
  });
}
