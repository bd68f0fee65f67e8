import type { Command } from 'commander';
import { showRequest } from '../../client/requests.js';
import { withLink } from '../link.js';
import { print } from '../output.js';
import { describeRequest } from '../signing/request-view.js';

export function define(command: Command): void {
  command.argument('<request>', 'a request ID, as `pending` lists it').action(async (id: string) => {
    const request = await withLink((link) => showRequest(link, id));
    print(request, describeRequest(request));
  });
}
