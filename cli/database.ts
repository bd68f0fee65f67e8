import { loadSettings, requireDatabase } from '../config/settings.js';
import { type Database, openDatabase } from '../store/database.js';
import { checkSchema } from '../store/schema.js';

/** For the functions of `store/`. It first checks that the database answers and is migrated. */
export async function withDatabase<Result>(work: (database: Database) => Promise<Result>): Promise<Result> {
  const database = openDatabase(requireDatabase(loadSettings()));
  try {
    await checkSchema(database.sql);
    return await work(database);
  } finally {
    await database.close();
  }
}
