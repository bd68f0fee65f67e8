// A stack would point into the bundle, which has no source map. A task's current details say what it waits for.
Error.stackTraceLimit = 0;
