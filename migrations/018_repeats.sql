-- Up Migration

-- A call that has no ID finds its caller's earlier one by the tool and the arguments.
create index tasks_by_call on tasks (fingerprint) where agent like 'call:%';
create index submissions_by_work on submissions (fingerprint) where error is null;
