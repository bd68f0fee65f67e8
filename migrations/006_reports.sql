-- Up Migration

-- When an effect went out: its first send that was neither refused nor later found absent, or else its last send.
-- It is worked out from the attempts, so it also holds for the rows of older workers.
create function went_out_at(effect effects) returns timestamptz language sql stable parallel safe as $$
select case when effect.fence = 1 then effect.first_sent_at else least(effect.sent_at, (
  select min(sent.created_at) from attempts as sent
  where sent.key = effect.key and sent.event = 'sent' and not exists (
    select from attempts as answer
    where answer.key = effect.key and (
      answer.fence = sent.fence and answer.event in ('failed', 'rate_limited', 'auth_error', 'withheld')
      or answer.fence >= sent.fence and answer.event in ('retry', 'not_applied'))
  )
)) end
$$;

-- That time lies between the first send and the last, which is what lets the indexes find a period.
create function effects_sent(since timestamptz, until timestamptz) returns setof effects language sql stable as $$
select * from effects
where (since is null or first_sent_at >= since or fence > 1 and sent_at >= since and went_out_at(effects) >= since)
  and (until is null or first_sent_at < until and (fence = 1 or went_out_at(effects) < until))
$$;
create index effects_resent on effects (sent_at) where fence > 1;

-- When the ledger learnt that an effect was returned or undone.
create function released_at(effect effects) returns timestamptz language sql stable parallel safe as $$
select case when effect.settlement = 'returned' then effect.settlement_at when effect.state = 'released' then (
  select min(created_at) from attempts where key = effect.key and event in ('released', 'undone')
) end
$$;

create index tasks_by_time on tasks (created_at);
