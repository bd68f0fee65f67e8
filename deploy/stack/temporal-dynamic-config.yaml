# By default the server takes about 50 ms to hand out each workflow task and activity.
history.transferProcessorMaxPollRPS:
  - value: 1000
system.enableActivityEagerExecution:
  - value: true
# Without these, a task queue ignores priority and serves tenants in the order of arrival.
matching.useNewMatcher:
  - value: true
matching.enableFairness:
  - value: true
# It carries over a backlog from before they were set.
matching.enableMigration:
  - value: true
