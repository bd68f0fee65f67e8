import { createWorker } from 'countersign';

const { config, options, identity, queues } = JSON.parse(process.argv[2]);
const { default: configure } = await import(config);

// The channel closes however the parent ends, and must not keep a drained worker alive.
process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));
process.channel.unref();

const worker = await createWorker({ config: { identity, ...(await configure(options)) }, queues });
const running = worker.run();
process.send('ready');
await running;
