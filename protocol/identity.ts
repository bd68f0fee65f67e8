/** The caller, from a verified JWT. */
export interface Identity {
  tenant: string;
  subject: string;
  scopes: string[];
}

/** Whoever asks for something that goes on record. Unless a token was `verified`, the subject is in their own words. */
export interface Someone {
  subject: string;
  verified: boolean;
}
