/** Every fixed limit of the product. Sizes are bytes of UTF-8. */
export const limits = {
  /** Goal and input travel encrypted in the workflow's first event, which Temporal caps at 2 MiB. */
  goalBytes: 256 * 1024,
  inputBytes: 256 * 1024,
  outputBytes: 256 * 1024,
  /** Arguments and preview reach approvers through Temporal. */
  argumentBytes: 64 * 1024,
  previewBytes: 64 * 1024,
  resultBytes: 16 * 1024 * 1024,
  /** A longer result is stored whole, and the model reads it a page at a time. */
  resultPageChars: 8000,
  nesting: 32,
  toolsPerTurn: 5,
  callsPerTurn: 32,
  businessKeyBytes: 512,
  /** Some Temporal servers cap IDs at 255, and a settling workflow's ID adds to the task's. */
  taskIdBytes: 200,
  labelBytes: 200,
  decisionBytes: 16 * 1024,
  codecRequestBytes: 64 * 1024 * 1024,
  reasonChars: 2000,
  /** Further refused decisions are counted and not kept. */
  refusalsKeptPerTask: 100,
  /** A status lists a task's newest effects. `countersign effects` lists all of them. */
  effectsListed: 1000,
} as const;
