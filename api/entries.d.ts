// The entry points as one module, so that a type is reported once, whichever of them export it.
export * as client from '../dist/client/index.js';
export * as countersign from '../dist/index.js';
export * as testing from '../dist/testing/index.js';
