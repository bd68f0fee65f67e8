import { defineAgent, defineConfig, openAICompatible, z } from 'countersign';
import { bookDifference, listDifferences } from './tools.js';

const env = z.object({ COUNTERSIGN_MODEL_URL: z.url(), COUNTERSIGN_MODEL: z.string() }).parse(process.env);

export default defineConfig({
  tools: [listDifferences, bookDifference],
  agents: [
    defineAgent({
      name: 'reconciler',
      instructions: 'List the differences for the day. Book each one with a short note on its likely cause.',
      model: openAICompatible({
        baseURL: env.COUNTERSIGN_MODEL_URL,
        model: env.COUNTERSIGN_MODEL,
        apiKey: process.env.COUNTERSIGN_MODEL_KEY,
      }),
    }),
  ],
});
