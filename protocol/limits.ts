/** Every fixed limit of the product. Sizes are bytes of UTF-8. */
export const limits = {
  goalBytes: 256 * 1024,
  inputBytes: 256 * 1024,
  /** Goal and input together as JSON, in which a control character takes six bytes. */
  workJsonBytes: 1024 * 1024,
  /** A JSON Lines file. A line has room for a full goal and input with all but ASCII written as escapes. */
  jsonlBytes: 128 * 1024 * 1024,
  jsonlLineBytes: 2 * 1024 * 1024,
  jsonlLines: 250_000,
  /** The calls of one run, and the body in which the HTTP door takes them. */
  runLines: 250_000,
  runBytes: 64 * 1024 * 1024,
  /** A tool's `concurrency`. One signal to the witness holds this many sends. */
  sendsAtOnce: 200,
  /**
   * How many children a task may have, and the size of the goals, inputs and arguments that one call delegates. Files
   * count apart.
   */
  children: 5000,
  childrenBytes: 16 * 1024 * 1024,
  /** How many of a task's child agents work at once. A child that waits for a person or a hold does not count. */
  childrenAtOnce: 16,
  outputBytes: 256 * 1024,
  /** One reply of a model, with its thinking. */
  replyBytes: 8 * 1024 * 1024,
  argumentBytes: 64 * 1024,
  previewBytes: 64 * 1024,
  resultBytes: 16 * 1024 * 1024,
  /** A longer result is stored whole, and the model reads it a page at a time. */
  resultPageChars: 8000,
  fileBytes: 20 * 1024 * 1024,
  fileNameChars: 255,
  /** The files that a task starts with, or that one call returns. */
  filesAtOnce: 10,
  /** A task's files, with all that its calls return. Each of the task's requests lists them all. */
  filesPerTask: 100,
  /** An upload counts against its caller's rate as one more request for each stretch of this size. */
  fileBytesPerRequest: 256 * 1024,
  nesting: 32,
  toolsPerTurn: 5,
  /** Retrieval remembers this many of a tenant's latest uses of each tool. */
  usesPerTool: 50,
  /** `tools eval` holds its files parsed and indexed. A list is a line's `examples` or `expected`. */
  evalFileBytes: 16 * 1024 * 1024,
  evalDistinctWords: 200_000,
  evalListItems: 1000,
  callsPerTurn: 32,
  businessKeyBytes: 512,
  /** The business keys of one call. The call's request lists them all. */
  businessKeys: 1000,
  businessKeyListBytes: 128 * 1024,
  /** Some Temporal servers cap IDs at 255, and the ID of an effect's own workflow adds to the task's. */
  taskIdBytes: 200,
  labelBytes: 200,
  decisionBytes: 16 * 1024,
  codecRequestBytes: 64 * 1024 * 1024,
  /** A request's body at the HTTP door. A body has room for a full goal and input, like a line of a file. */
  bodyBytes: 2 * 1024 * 1024,
  pageItems: 1000,
  decisionsPerPost: 100,
  /**
   * The requests under one signature, and the size of a body that names them all. The client signs more as several
   * lists.
   */
  listEntries: 100_000,
  listBytes: 48 * 1024 * 1024,
  referencesPerPost: 5000,
  waitMs: 60_000,
  /** How long a call over MCP waits for its task by default. Many clients give up after a minute. */
  mcpWaitMs: 25_000,
  /** How long a repeat of a call with no ID gets the same task, after the call was paid or rejected. */
  repeatWithinMs: 24 * 3_600_000,
  /** A repeat may give or leave out so many of a tool's top-level defaults. Each doubles the spellings to look up. */
  repeatDefaults: 6,
  /** Each `serve` process counts its own waits and its own callers' rates. */
  openWaits: 5000,
  openWaitsPerCaller: 500,
  callerRequestsPerSecond: 100,
  callerBurst: 1000,
  /** A passkey has this long to sign a nonce, and the sign-in then lasts this long. */
  nonceMs: 5 * 60_000,
  signInMs: 30 * 60_000,
  /**
   * The length of each list on the inbox's first screen, and how far back the list of an approver's signatures goes.
   */
  inboxItems: 200,
  signedShownMs: 30 * 24 * 3_600_000,
  reasonChars: 2000,
  warningsPerCall: 20,
  /** How much of a task's input a request's trail shows. */
  inputCharsShown: 16_000,
  /** Further refused decisions are counted and not kept. */
  refusalsKeptPerTask: 100,
  /** A status lists a task's newest effects. `countersign effects` lists all of them. */
  effectsListed: 1000,
  /** All the files of one `reconcile`, with what its archives unpack to. XML is streamed. */
  statementBytes: 512 * 1024 * 1024,
  statementFiles: 10_000,
  /** A CSV, MT940 or BAI2 file is held whole, as is the text of all transactions. */
  statementTextBytes: 64 * 1024 * 1024,
  /** The unpacked size of a whole workbook, and of its parts other than cells and their strings. */
  workbookBytes: 128 * 1024 * 1024,
  workbookOtherBytes: 8 * 1024 * 1024,
  /** Rows of a table, or transactions of one `reconcile`. */
  tableRows: 200_000,
  tableCells: 5_000_000,
  tableLineChars: 64 * 1024,
  xmlElementChars: 1024 * 1024,
  auditFileBytes: 256 * 1024 * 1024,
  /** The part of an audit file that `verify` must hold in memory: all but the transcript and providers' answers. */
  auditCheckedBytes: 64 * 1024 * 1024,
  auditPeriodTasks: 250_000,
  /** A key, or a list of approvers. */
  keyFileBytes: 4 * 1024 * 1024,
} as const;
