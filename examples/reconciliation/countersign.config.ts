import { defineAgent, defineConfig, openAICompatible } from 'countersign';
import { bookDifference, listDifferences } from './tools.js';

const { COUNTERSIGN_MODEL_URL: baseURL, COUNTERSIGN_MODEL: model, COUNTERSIGN_MODEL_KEY: apiKey } = process.env;
if (!baseURL || !model) throw new Error('Set COUNTERSIGN_MODEL_URL and COUNTERSIGN_MODEL.');

export default defineConfig({
  tools: [listDifferences, bookDifference],
  agents: [
    defineAgent({
      name: 'reconciler',
      instructions: 'List the differences for the day. Book each one with a short note on its likely cause.',
      model: openAICompatible({ baseURL, model, apiKey }),
    }),
  ],
});
