// Turns the arguments of `temporal server start-dev` into the variables that docker-compose.yml gives the real server.
import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import pg from 'pg';
import { choosePort } from '../../dist/local/server.js';

const [url, ...args] = process.argv.slice(2);
const valuesOf = (flag) => args.filter((_, index) => args[index - 1] === flag);
const [[address], [port], [file]] = ['--ip', '--port', '--db-filename'].map(valuesOf);

async function execute(database, text) {
  const client = new pg.Client(Object.assign(new URL(url), { pathname: database }).href);
  await client.connect();
  await client.query(text).finally(() => client.end());
}

// The file names the databases, so that deleting it loses everything, as it does with the development server.
if (!existsSync(file)) {
  const name = `temporal_${randomBytes(6).toString('hex')}`;
  for (const suffix of ['', '_visibility']) {
    await execute('postgres', `create database ${name}${suffix} template temporal${suffix}`);
    await execute(name + suffix, 'update schema_version set db_name = current_database()');
  }
  writeFileSync(file, name);
}
const database = readFileSync(file, 'utf8');

const composed = readFileSync(new URL('../../deploy/stack/temporal-dynamic-config.yaml', import.meta.url), 'utf8');
const asked = valuesOf('--dynamic-config-value')
  .map((pair) => pair.split('='))
  .flatMap(([key, value]) => (composed.includes(`${key}:`) ? [] : `${key}:\n  - value: ${value}\n`));
const dynamicConfig = join(dirname(file), 'temporal-dynamic-config.yaml');
writeFileSync(dynamicConfig, composed + asked.join(''));

const { hostname, port: databasePort, username, password } = new URL(url);
const settings = {
  DB: 'postgres12',
  POSTGRES_SEEDS: hostname,
  DB_PORT: databasePort,
  POSTGRES_USER: username,
  POSTGRES_PWD: password,
  DBNAME: database,
  VISIBILITY_DBNAME: `${database}_visibility`,
  // The tests run several servers on one PostgreSQL.
  SQL_MAX_CONNS: 10,
  SQL_MAX_IDLE_CONNS: 10,
  SQL_VIS_MAX_CONNS: 4,
  SQL_VIS_MAX_IDLE_CONNS: 4,
  BIND_ON_IP: address,
  FRONTEND_GRPC_PORT: port,
  NUM_HISTORY_SHARDS: 16,
  LOG_LEVEL: 'warn',
  DYNAMIC_CONFIG_FILE_PATH: dynamicConfig,
  TEMPORAL_ADDRESS: `${address}:${port}`,
  TEMPORAL_NAMESPACE: 'default',
};
const otherPorts = ['HISTORY', 'MATCHING', 'WORKER'].flatMap((role) => [`${role}_GRPC`, `${role}_MEMBERSHIP`]);
for (const name of ['FRONTEND_HTTP', 'FRONTEND_MEMBERSHIP', ...otherPorts])
  settings[`${name}_PORT`] = await choosePort(dirname(file), name);

for (const [name, value] of Object.entries(settings)) console.log(`export ${name}='${value}'`);
