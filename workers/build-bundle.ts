import { writeFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';
import { BUNDLE_PATH } from './bundle.js';

const built = (path: string): string => fileURLToPath(new URL(`../${path}.js`, import.meta.url));

const { code } = await bundleWorkflowCode({
  workflowsPath: built('workflows/index'),
  failureConverterPath: built('workflows/failure-converter'),
  // Evaluated once and shared by all workflows, so none of their modules may keep state.
  preloadModules: [built('workflows/no-stacks'), built('workflows/index')],
  logger: new DefaultLogger('WARN'),
});

// Temporal insists on a source map. The real one serves only stacks, and holds the building machine's paths.
const emptyMap = btoa(JSON.stringify({ version: 3, file: 'workflow-bundle.js', sources: [], names: [], mappings: '' }));
await writeFile(BUNDLE_PATH, code.replace(/(?<=\n\/\/# sourceMappingURL=data:\S+base64,)\S+\s*$/, emptyMap));
