import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { localEmbedder } from '../../tool-registry/retrieval/local-embedder.js';

function workingFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'countersign-'));
  const cwd = vi.spyOn(process, 'cwd').mockReturnValue(folder);
  onTestFinished(() => {
    cwd.mockRestore();
    rmSync(folder, { recursive: true });
  });
  return folder;
}

test('gives the install command when the runtime is missing', () => {
  workingFolder();
  expect(() => localEmbedder('any')).toThrow('Run: npm install --ignore-scripts @huggingface/transformers');
});

test('finds the runtime in the working folder, and loads the model again after a failed download', async () => {
  const runtime = join(workingFolder(), 'node_modules/@huggingface/transformers');
  mkdirSync(runtime, { recursive: true });
  writeFileSync(
    join(runtime, 'index.js'),
    `let loads = 0;
    exports.pipeline = async () => {
      if (++loads === 1) throw new Error('download failed');
      return async (texts) => ({ tolist: () => texts.map((text) => [text.length, loads]) });
    };`,
  );
  const embedder = localEmbedder('any');
  await expect(embedder.doEmbed({ values: ['abc'] })).rejects.toThrow('download failed');
  expect(await embedder.doEmbed({ values: ['abc'] })).toEqual({ embeddings: [[3, 2]] });
  expect(await embedder.doEmbed({ values: ['a'] })).toEqual({ embeddings: [[1, 2]] });
});
