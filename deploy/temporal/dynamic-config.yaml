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
# Each host worker keeps 5 polls open, and the default admits 1,200. This is for 1,000 hosts, twice over, since the
# polls of a host that has been cut off still count for a minute.
frontend.namespaceCount:
  - value: 12000
# When Temporal restarts, all of those polls arrive at once. The defaults allow 2,400, 2,400 and 1,200 calls a second.
frontend.rps:
  - value: 6000
frontend.namespaceRPS:
  - value: 6000
matching.rps:
  - value: 12000
