/** A broken promise. Shrinking keeps to findings of one `kind`. */
export class Finding extends Error {
  constructor(kind, detail) {
    super(`${kind}: ${detail}`);
    this.kind = kind;
  }
}

export function must(holds, kind, detail) {
  if (!holds) throw new Finding(kind, typeof detail === 'function' ? detail() : detail);
}
