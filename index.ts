export { z } from 'zod';
export { outcome } from './tool-registry/outcome.js';
export { defineTool } from './tool-registry/tool.js';
