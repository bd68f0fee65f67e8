// Who may call and who may sign. It is all that the HTTP door loads, so it needs no model's or bank's credentials.
import { defineConfig } from 'countersign';

export function required(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set. Add it to .env, as .env.example shows.`);
  return value;
}

const jwksUrl = process.env.COUNTERSIGN_JWKS_URL;
const origin = process.env.COUNTERSIGN_INBOX_ORIGIN;

export default defineConfig({
  identity: {
    issuer: required('COUNTERSIGN_JWT_ISSUER'),
    audience: required('COUNTERSIGN_JWT_AUDIENCE'),
    ...(jwksUrl ? { jwksUrl } : { secret: required('COUNTERSIGN_JWT_SECRET') }),
  },
  approvers: [],
  inbox: origin ? { origin } : undefined,
});
