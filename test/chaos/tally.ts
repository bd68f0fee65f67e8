// What the faults came to, so that a reader can see that the run was no easy one. The checker uses none of it.

function countBy(items, nameOf) {
  const counts = {};
  for (const name of items.map(nameOf).filter(Boolean).sort()) counts[name] = (counts[name] ?? 0) + 1;
  return counts;
}

const NOTABLE = /^(effect\.(not_done|returned|undone|contradicted|overdue)|undo\.|task\.(failed|lost|stalled))/;

function lateRejection({ kind, verdict, counted, request }, _, all) {
  if (kind !== 'approval' || verdict !== 'reject') return undefined;
  const late = all.some((other) => other.request === request && other.verdict === 'approve');
  return late && { true: 'counted', false: 'too late', undefined: 'unconfirmed' }[counted];
}

export async function tally(rows, { statement, signatures, events: delivered, recoveries, starts }) {
  const counts = async (text) => Object.fromEntries((await rows(text)).map(({ name, count }) => [name, Number(count)]));
  const events = [...new Map(delivered.map((event) => [event.id, event])).values()];
  const total = (part) => recoveries.reduce((sum, recovery) => sum + recovery[part].length, 0);
  return {
    Tasks: await counts('select state as name, count(*) from tasks group by 1 order by 1'),
    'Of which': {
      ...(await counts(
        `select split_part(agent, ':', 1) as name, count(*) from tasks where agent like '%:%' group by 1 order by 1`,
      )),
      ...(await counts(`select 'line of a run' as name, count(*) from tasks where batch is not null`)),
      'follow-up': starts.length - new Set(starts.map(({ invoice }) => invoice)).size,
    },
    Statement: countBy(statement, ({ kind }) => kind),
    'Payments by': countBy(statement, ({ kind, tool }) => kind === 'payment' && tool),
    Sends: await counts(`
      select 'made' as name, count(*) from attempts where event = 'sent' union all
      select 'unknown', count(distinct (key, fence)) from attempts where event = 'unknown' union all
      select 'withheld', count(*) from attempts where event = 'withheld' union all
      select 'taken over', count(distinct (key, fence)) from attempts where detail::text like '%worker that sent it%'`),
    'Doubts resolved by': await counts(`
      select source as name, count(*) from (
        select distinct on (key) source from attempts
        where event in ('applied', 'not_applied') and key in (select key from attempts where event = 'unknown')
        order by key, id
      ) as resolved group by 1 order by 1`),
    'Calls stopped': await counts(`
      select case when replayed then 'replayed' else status end as name, count(*) from calls
      where replayed or status <> 'ok' group by 1 order by 1`),
    'Calls held': countBy(events, ({ type, hold }) => type === 'effect.held' && hold),
    'Late rejections': countBy(signatures, lateRejection),
    Recovered: {
      'sends entered': total('entered'),
      'tasks forgotten': total('forgotten'),
      'workflows restarted': total('restarted'),
    },
    Events: countBy(events, ({ type }) => NOTABLE.test(type) && type),
  };
}
