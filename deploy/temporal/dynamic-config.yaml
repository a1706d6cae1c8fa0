# Without these, each step costs 100 ms and each timer at least a second.
history.transferProcessorMaxPollRPS:
  - value: 10000
history.timerProcessorMaxPollRPS:
  - value: 10000
history.timerProcessorMaxTimeShift:
  - value: 5ms
system.enableActivityEagerExecution:
  - value: true
# The commands, the metrics, the Cinder hook and the Web UI all list workflows. The default allows ten a second.
frontend.namespaceRPS.visibility:
  - value: 100
