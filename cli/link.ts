import { createLink, type Link } from '../client/link.js';
import { loadSettings } from '../config/settings.js';

/** For the functions of `client/`. */
export async function withLink<Result>(work: (link: Link) => Promise<Result>): Promise<Result> {
  const link = createLink(loadSettings());
  try {
    return await work(link);
  } finally {
    await link.close();
  }
}
