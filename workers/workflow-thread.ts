// Temporal's thread for workflows, without its hook on every promise. The hook serves only the UI's Call Stack tab,
// and a task's current details say what it waits for.
import { globalHandlers } from '@temporalio/worker/lib/workflow/vm-shared';
import '@temporalio/worker/lib/workflow/workflow-worker-thread';

// This runs early enough, because Temporal sets the hook only when the thread gets its first message.
Object.assign(globalHandlers, { setPromiseHook(): void {} });
