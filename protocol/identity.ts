/** The caller, from a verified JWT. */
export interface Identity {
  tenant: string;
  subject: string;
  scopes: string[];
}
