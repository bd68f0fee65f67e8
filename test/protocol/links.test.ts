import { expect, test } from 'vitest';
import { linkTo, screenAt } from '../../protocol/links.js';

test.each([
  [{ name: 'inbox' }, '#/'],
  [{ name: 'upcoming' }, '#/upcoming'],
  [{ name: 'controls' }, '#/controls'],
  [{ name: 'controls', tenant: 'a/b' }, '#/controls/a%2Fb'],
  [{ name: 'enrol' }, '#/enrol'],
  [{ name: 'request', id: 'a%20b/inv|<1>#1' }, '#/requests/a%2520b%2Finv%7C%3C1%3E%231'],
  [{ name: 'run', tenant: 'müller', batch: '../week 1' }, '#/runs/m%C3%BCller/..%2Fweek%201'],
])('the link to %j leads back to it', (screen, fragment) => {
  const link = linkTo('https://pay.example/inbox/#/old', screen);
  expect(link).toBe(`https://pay.example/inbox/${fragment}`);
  expect(screenAt(new URL(link).hash)).toEqual(screen);
});

test('a page with no fragment shows the inbox', () => expect(screenAt('')).toEqual({ name: 'inbox' }));

test.each(['#/nowhere', '#/requests', '#/requests/a/b', '#/requests/%E0', '#/runs/a', '#/runs/a/b/c', '#/enrol/x'])(
  '%s names no screen',
  (fragment) => expect(screenAt(fragment)).toBeUndefined(),
);
