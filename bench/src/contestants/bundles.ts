import { writeFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { createOpenAI } from '@ai-sdk/openai';
import { AiSdkPlugin } from '@temporalio/vercel-ai-sdk';
import { type BundleOptions, bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';

const here = (file: string): string => fileURLToPath(new URL(file, import.meta.url));

async function bundle(name: string, options?: Partial<BundleOptions>): Promise<void> {
  const workflowsPath = here(`${name}-workflow.js`);
  const { code } = await bundleWorkflowCode({ workflowsPath, logger: new DefaultLogger('WARN'), ...options });
  await writeFile(here(`${name}.bundle.js`), code);
}

await bundle('floor', { preloadModules: [here('../../../dist/workflows/no-stacks.js'), here('floor-workflow.js')] });
await bundle('temporal-ai', {
  plugins: [new AiSdkPlugin({ modelProvider: createOpenAI() })],
  preloadModules: [here('temporal-ai-libraries.js')],
});
