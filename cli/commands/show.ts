import type { Command } from 'commander';
import { fetchFile, showRequest } from '../../client/calls.js';
import { shellWord } from '../../protocol/text.js';
import { note, print } from '../output.js';
import { withService } from '../service.js';
import { saveFiles } from '../signing/documents.js';
import { describeRequest } from '../signing/request-view.js';

const show = (id: string, { save }: { save?: string }): Promise<void> =>
  withService(async (service) => {
    const request = await showRequest(service, id);
    const { taskId, files = [] } = request;
    const saved = save === undefined ? [] : await saveFiles(save, files, (file) => fetchFile(service, taskId, file));
    print(request, describeRequest(request));
    note(...saved.map((path) => `Saved ${path}`));
    if (files.length > saved.length) note(`To open its files: countersign show ${shellWord(id)} --save FOLDER`);
  });

export function define(command: Command): void {
  command
    .argument('<request>', 'a request ID, as `pending` lists it')
    .option('--save <folder>', 'write its files there, checked against the hashes that a signature covers')
    .action(show);
}
