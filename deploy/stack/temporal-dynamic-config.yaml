# By default the server takes about 50 ms to hand out each workflow task and activity.
history.transferProcessorMaxPollRPS:
  - value: 1000
system.enableActivityEagerExecution:
  - value: true
