# Without these, each step costs 100 ms and each timer at least a second.
history.transferProcessorMaxPollRPS:
  - value: 10000
history.timerProcessorMaxPollRPS:
  - value: 10000
history.timerProcessorMaxTimeShift:
  - value: 5ms
system.enableActivityEagerExecution:
  - value: true
