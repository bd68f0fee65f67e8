// What the workers of docker-compose.yml serve until COUNTERSIGN_CONFIG_DIR names a folder of your own.
import { defineAgent, defineConfig, defineTool, openAICompatible, z } from 'countersign';

function required(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set. Add it to .env, as .env.example shows.`);
  return value;
}

const getTime = defineTool({
  name: 'get_time',
  description: 'Get the current date and time in UTC.',
  effect: 'read',
  input: z.object({}),
  run: () => ({ now: new Date().toISOString() }),
});

const jwksUrl = process.env.COUNTERSIGN_JWKS_URL;

export default defineConfig({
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
  identity: {
    issuer: required('COUNTERSIGN_JWT_ISSUER'),
    audience: required('COUNTERSIGN_JWT_AUDIENCE'),
    ...(jwksUrl ? { jwksUrl } : { secret: required('COUNTERSIGN_JWT_SECRET') }),
  },
});
