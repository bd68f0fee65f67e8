import { DefaultFailureConverter } from '@temporalio/common';

/** Moves a failure's message into a payload, where the codec reaches it. Temporal loads this module by its path. */
export const failureConverter = new DefaultFailureConverter({ encodeCommonAttributes: true });
