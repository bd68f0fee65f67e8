// Runs in an older release's folder, and calls that release's client for the parent process.
import { createClient } from 'countersign';
import { createLink } from '../../dist/client/link.js';
import { createSchedule } from '../../dist/client/schedules.js';
import { loadSettings } from '../../dist/config/settings.js';

// With no database, as these releases allowed, only Temporal hears of what it does.
const { DATABASE_URL: _, ...env } = process.env;
const link = createLink(loadSettings(process.env));
const methods = { ...createClient({ env }), schedule: (schedule) => createSchedule(link, schedule) };

process.on('disconnect', () => process.exit());
process.on('message', ({ id, method, argument }) =>
  methods[method](argument).then(
    (value) => process.send({ id, value }),
    (error) => process.send({ id, error: error.message }),
  ),
);
process.send('ready');
