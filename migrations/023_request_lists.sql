-- Up Migration

-- Between two runs the statistics say that no request is open. PostgreSQL then takes any index of the open ones for
-- empty, and walks it whole to find one task's request. So these indexes have a condition that is always true, and that
-- only the lists state.
drop index requests_open, requests_inbox, requests_by_age;
create index requests_open on requests (id) where outcome is null and number > 0;
create index requests_inbox on requests (split_part(task_id, '/', 1), opened_at, id) where outcome is null and number > 0;
create index requests_by_age on requests (opened_at, id) where outcome is null and number > 0;
