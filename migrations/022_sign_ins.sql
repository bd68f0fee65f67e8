-- Up Migration

-- A row outlasts its nonce, even after signing out, so that no nonce signs in twice.
create table sign_ins (
  nonce text primary key,
  -- The SHA-256 of the token, so that the database holds none that could be used.
  token_hash text unique,
  key_id text not null,
  subject text not null,
  signed_in_at timestamptz not null,
  expires_at timestamptz not null
);
create index sign_ins_by_expiry on sign_ins (expires_at);

-- An approver is shown what became of what they signed.
create index decisions_by_signer on decisions (subject, created_at) where counted;
