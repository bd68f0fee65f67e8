// Headless Chromium with a virtual authenticator, which stands for an approver's phone.
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';
import { afterAll } from 'vitest';

function findChromium() {
  const folders = process.env.PATH.split(delimiter);
  const names = ['chromium', 'chromium-browser', 'google-chrome'];
  const found = names.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
  if (!found) throw new Error('There is no `chromium` on PATH. Install it, as .ci/run does.');
  return found;
}

/** Await it at the top of a file. `complaints` gathers the page's errors and what its security policy has refused. */
export async function openPhone() {
  const browser = await chromium.launch({ executablePath: findChromium(), args: ['--disable-gpu', '--disable-quic'] });
  afterAll(() => browser.close());
  const page = await browser.newPage({
    viewport: { width: 360, height: 740 },
    locale: 'en-GB',
    reducedMotion: 'reduce',
  });
  page.setDefaultTimeout(30_000);
  const complaints = [];
  page.on('pageerror', (error) => complaints.push(error.message));
  page.on('console', (message) => /Content.Security|Trusted/i.test(message.text()) && complaints.push(message.text()));

  const devtools = await page.context().newCDPSession(page);
  await devtools.send('WebAuthn.enable');
  const abilities = { hasResidentKey: true, hasUserVerification: true, isUserVerified: true };
  await devtools.send('WebAuthn.addVirtualAuthenticator', {
    options: { protocol: 'ctap2', transport: 'internal', ...abilities },
  });
  const touches = [];
  devtools.on('WebAuthn.credentialAsserted', (event) => touches.push(event));

  return {
    page,
    complaints,
    touches,
    press: (name) => page.getByRole('button', { name, exact: true }).click(),
    see: (text) => page.getByText(text).first().waitFor(),
  };
}
