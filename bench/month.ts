// Prints its table of bench/README.md. Usage, after a build: npx tsx bench/month.ts
import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { startPostgres } from '../local/postgres.js';
import { openDatabase } from '../store/database.js';
import { createDatabase, migrate } from '../store/schema.js';

const CLI = fileURLToPath(new URL('../dist/cli/main.js', import.meta.url));
const SIZES = [10_000, 100_000];
const ROWS_AT_ONCE = 5000;
const REPORT_USAGE = `data:text/javascript,import { writeSync } from 'node:fs';
  process.on('exit', () => writeSync(3, JSON.stringify(process.resourceUsage())))`;

type Paid = { reference: string; amount: string };

async function fillLedger(url: string, size: number): Promise<Paid[]> {
  await migrate(url);
  const { sql, close } = openDatabase(url);
  for (let first = 1; first <= size; first += ROWS_AT_ONCE) {
    await sql`
      with numbered as (
        select n, 'acme/' || n as id, encode(sha256(n::text::bytea), 'hex') as key
        from generate_series(${first}::int, ${first + ROWS_AT_ONCE - 1}) as n
      ), tasks as (
        insert into tasks (id, tenant, subject, scopes, granted_at, agent, goal, input, fingerprint)
        select id, 'acme', 'clerk', '[]', now(), 'payer', '""', 'null', '' from numbered
      ), calls as (
        insert into calls (key, task_id, step, position, tool, label, mutating, dispatched, looping, args_hash)
        select key, id, 1, 0, 'pay', '', true, true, false, '' from numbered
      )
      insert into effects (key, task_id, tenant, tool, business_key, args, args_hash, preview, currency, amount_minor,
        payee, terms, state, first_sent_at, sent_at, quiet_at)
      select key, id, 'acme', 'pay', 'pay:' || n, '{}', '', 'null', 'EUR', 100 + n, 'Elm', '{}', 'applied', now(), now(), now()
      from numbered`;
  }
  await sql`analyze`;
  const paid = await sql<Paid>`select left(key, 32) as reference, round(amount_minor / 100, 2) as amount from effects`;
  await close();
  return paid;
}

const row = ({ reference, amount }: Paid): string =>
  `2026-03-02;Brückner Logistik;SEPA EREF+${reference};-${amount.replace('.', ',')};EUR`;

const entry = ({ reference, amount }: Paid): string => `
  <Ntry>
    <Amt Ccy="EUR">${amount}</Amt><CdtDbtInd>DBIT</CdtDbtInd><Sts><Cd>BOOK</Cd></Sts>
    <BookgDt><Dt>2026-03-02</Dt></BookgDt><ValDt><Dt>2026-03-02</Dt></ValDt>
    <BkTxCd><Domn><Cd>PMNT</Cd><Fmly><Cd>ICDT</Cd><SubFmlyCd>ESCT</SubFmlyCd></Fmly></Domn></BkTxCd>
    <NtryDtls><TxDtls>
      <Refs><EndToEndId>${reference}</EndToEndId></Refs><Amt Ccy="EUR">${amount}</Amt>
      <RltdPties><Cdtr><Pty><Nm>Brückner Logistik</Nm></Pty></Cdtr></RltdPties>
      <RmtInf><Ustrd>Freight, Hamburg to Lyon</Ustrd></RmtInf>
    </TxDtls></NtryDtls>
  </Ntry>`;

function measure(args: string[], cwd: string, url: string, isRight: (stdout: string) => boolean): string {
  const started = performance.now();
  const { stdout, stderr, output } = spawnSync(
    process.execPath,
    ['--max-old-space-size=512', '--import', REPORT_USAGE, CLI, ...args],
    {
      cwd,
      env: { DATABASE_URL: url },
      stdio: ['ignore', 'pipe', 'pipe', 'pipe'],
      encoding: 'utf8',
      maxBuffer: 2 ** 28,
    },
  );
  if (!isRight(stdout)) throw new Error(`${args.join(' ')} gave a wrong result: ${stdout.slice(0, 300)} ${stderr}`);
  const { userCPUTime, systemCPUTime, maxRSS } = JSON.parse(output[3] ?? '');
  const seconds = (milliseconds: number): string => `${(milliseconds / 1000).toFixed(1)} s`;
  return `${seconds((userCPUTime + systemCPUTime) / 1000)} | ${seconds(performance.now() - started)} | ${Math.round(maxRSS / 1024)} MiB`;
}

const dataDir = mkdtempSync(join(tmpdir(), 'countersign-month-'));
const postgres = await startPostgres({ dataDir, onProgress: console.error });
try {
  console.log('| Command | Payments | CPU | Elapsed | Peak memory |\n| --- | --- | --- | --- | --- |');
  for (const size of SIZES) {
    const url = await createDatabase(postgres.url, `month_${size}`);
    const paid = await fillLedger(url, size);
    writeFileSync(
      join(dataDir, 'march.csv'),
      ['Date;Payee;Description;Amount;Currency', ...paid.map(row)].join('\r\n'),
    );
    writeFileSync(
      join(dataDir, 'march.xml'),
      `<Document><BkToCstmrStmt><Stmt>${paid.map(entry).join('')}</Stmt></BkToCstmrStmt></Document>`,
    );
    const allMatched = (stdout: string): boolean => stdout.startsWith(`{"matched":${size},"differences":[]`);
    const runs: [string[], (stdout: string) => boolean][] = [
      [['reconcile', 'march.csv', '--json'], allMatched],
      [['reconcile', 'march.xml', '--json'], allMatched],
      [['effects', '--csv'], (stdout) => stdout.trimEnd().split('\n').length === size + 1],
    ];
    for (const [args, isRight] of runs) {
      console.log(
        `| \`${args.slice(0, 2).join(' ')}\` | ${size.toLocaleString('en')} | ${measure(args, dataDir, url, isRight)} |`,
      );
    }
  }
} finally {
  await postgres.service.stop();
  rmSync(dataDir, { recursive: true });
}
