// What the workers of docker-compose.yml serve until COUNTERSIGN_CONFIG_DIR names a folder of your own.
import { defineAgent, defineConfig, defineTool, openAICompatible, z } from 'countersign';
import access, { required } from './access.js';

const getTime = defineTool({
  name: 'get_time',
  description: 'Get the current date and time in UTC.',
  effect: 'read',
  input: z.object({}),
  run: () => ({ now: new Date().toISOString() }),
});

export default defineConfig({
  ...access,
  tools: [getTime],
  agents: [
    defineAgent({
      name: 'assistant',
      instructions: 'Answer briefly, using the tools where they help.',
      model: openAICompatible({
        baseURL: required('COUNTERSIGN_MODEL_URL'),
        model: required('COUNTERSIGN_MODEL'),
        apiKey: process.env.COUNTERSIGN_MODEL_KEY,
      }),
      tools: ['get_time'],
    }),
  ],
});
