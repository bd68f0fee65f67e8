import { deflateSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { checkFiles, inspectFile, textOf } from '../../protocol/files.js';
import { limits } from '../../protocol/limits.js';
import { tokensIn } from '../../store/files.js';
import { resultOf } from '../../tool-registry/mcp/result.js';
import { pdf, png } from './samples.js';

const bytes = (text) => Buffer.from(text, 'latin1');
const CSV = 'payee;amount\r\nMüller;12,50 €\r\n';

test.each([
  ['INVOICE.PDF', undefined, pdf().data, 'application/pdf'],
  ['Invoice 3.2026', undefined, pdf().data, 'application/pdf'],
  ['attachment.bin', 'application/octet-stream', pdf().data, 'application/pdf'],
  ['a.pdf', 'Application/PDF; name="a.pdf"', Buffer.concat([bytes('\xef\xbb\xbf\r\n'), pdf().data]), 'application/pdf'],
  ['photo.jpg', undefined, png().data, 'image/png'],
  ['photo', 'image/jpg', bytes('\xff\xd8\xff\xe1'), 'image/jpeg'],
  ['a.webp', undefined, bytes('RIFF\n\0\0\0WEBP'), 'image/webp'],
  ['list.csv', 'application/vnd.ms-excel', CSV, 'text/csv'],
  ['xrechnung.xml', 'text/xml', '<Invoice/>', 'application/xml'],
  ['notes', undefined, 'It mentions %PDF-1.7.', 'text/plain'],
])('%s, said to be %s, is taken', (name, type, data, taken) => {
  expect(inspectFile({ name, type, data }).type).toBe(taken);
});

test.each(
  [
    ['a.pdf', 'application/pdf', png().data, 'should be application/pdf, but its bytes are image/png'],
    ['login.pdf', undefined, '<html>Sign in</html>', 'its bytes are text'],
    ['encoded.pdf', 'application/pdf', pdf().data.toString('base64'), 'its bytes are text'],
    ['a.txt', 'text/plain', pdf().data, 'its bytes are application/pdf'],
    ['a.svg', 'image/svg+xml', '<svg/>', 'is of the type image/svg+xml'],
    ['a.html', undefined, '<html/>', 'is of the type .html'],
    ['a.xls', 'application/vnd.ms-excel', bytes('\xd0\xcf\x11\xe0'), 'is of the type .xls'],
    ['windows.csv', undefined, bytes('M\xfcller'), 'Save it as UTF-8'],
    ['unmarked.txt', undefined, Buffer.from('Total', 'utf16le'), 'Save it as UTF-8'],
    ['empty.pdf', undefined, '', 'is empty'],
    ['none.pdf', undefined, { length: 1 }, 'needs its bytes'],
    ['large.txt', undefined, Buffer.alloc(limits.fileBytes + 1), 'over the limit of 20 MB'],
  ].map(([name, type, data, problem]) => ({ name, problem, file: () => ({ name, type, data }) })),
)('$name is refused by name', ({ name, problem, file }) => {
  expect(() => inspectFile(file())).toThrow(`"${name}"`);
  expect(() => inspectFile(file())).toThrow(problem);
});

test('text reads the same in each encoding that says what it is', () => {
  const little = Buffer.from(`\ufeff${CSV}`, 'utf16le');
  for (const data of [Buffer.from(CSV), Buffer.from(`\ufeff${CSV}`), little, Buffer.from(little).swap16()])
    expect(textOf(inspectFile({ name: 'a.csv', data }).data)).toBe(CSV);
});

test('a name hides nothing from a signer, and the eleventh file is refused', async () => {
  expect(inspectFile(pdf('a\u202egpj\n.pdf')).name).toBe('a\\u202egpj\\u000a.pdf');
  await expect(checkFiles(Array.from({ length: 11 }, (_, n) => pdf(`${n}.pdf`)))).rejects.toThrow(
    /"10.pdf".*limit is 10/,
  );
});

test("an MCP result's files are taken out of it, and what is left out says why", () => {
  const [image, invoice] = [png(), pdf()];
  const block = { type: 'image', mimeType: 'image/jpeg', data: image.data.toString('base64') };
  const resource = { uri: 'file:///mail/invoice.pdf?v=2', blob: invoice.data.toString('base64') };
  const content = [block, { type: 'resource', resource }, { type: 'audio', mimeType: 'audio/wav', data: 'AAAA' }];
  const { files, data } = resultOf({ content, structuredContent: { content: [block] } });
  expect(files).toEqual([{ ...image, name: 'image-1' }, invoice]);
  expect(data._content[2].leftOut).toContain('audio/wav');
  for (const base64 of [block.data, resource.blob]) expect(JSON.stringify(data)).not.toContain(base64);
});

test('pages are counted in a PDF that compresses their list', () => {
  const stream = deflateSync(`<</Type/Pages>>${'<</Type/Page>>'.repeat(7)}`);
  const data = Buffer.concat([bytes('%PDF-1.5\n<</Type/ObjStm/N 8>>\nstream\r\n'), stream, bytes('\nendstream')]);
  expect(tokensIn('application/pdf', data)).toBe(tokensIn('application/pdf', pdf('a.pdf', { pages: 7 }).data));
});
