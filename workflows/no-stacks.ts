// Temporal records a stack for every promise, which is a third of the sandbox's work. A task's current details say
// what it waits for, and its errors carry no stack in any case.
Error.stackTraceLimit = 0;
