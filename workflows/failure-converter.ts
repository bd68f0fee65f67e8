import { DefaultFailureConverter } from '@temporalio/common';

/** One bundle serves every deployment, so a worker that encrypts sets this flag in front of it. */
export const failureConverter = new DefaultFailureConverter({
  encodeCommonAttributes: 'COUNTERSIGN_ENCRYPTS' in globalThis,
});
