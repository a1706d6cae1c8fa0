"""Adds timed operations to those of the stand-in nova-compute. Each goes through Nova's own driver."""

import os
import time
from contextlib import contextmanager

import eventlet
import operations


@contextmanager
def spans_of(driver, method):
    """Notes when each call of the driver's method begins and ends."""
    real, spans = getattr(driver, method), []

    def timed(*args, **kwargs):
        began = time.monotonic()
        real(*args, **kwargs)
        spans.append((began, time.monotonic()))

    setattr(driver, method, timed)
    try:
        yield spans
    finally:
        delattr(driver, method)


def seconds_across(spans):
    return max(end for _, end in spans) - min(began for began, _ in spans)


class Operations(operations.Operations):
    def adopt(self, volumes):
        """Leaves a stopped instance with volumes that are attached already, which spares os-brick's connects."""
        driver = self.driver._get_volume_driver(volumes[0]["connectionInfo"])
        stock = getattr(driver, "_stock", driver)
        stock.connect_volume = lambda info, instance: None
        try:
            self.boot(volumes)
        finally:
            del stock.connect_volume
        self.stop()

    def timed_boot(self, volumes):
        with spans_of(self.driver, "_connect_volume") as spans:
            self.boot(volumes)
        self.stop()
        return seconds_across(spans)

    def timed_delete(self, instances, hold=None):
        """From the first of the instances' disconnects to the end of the last. `hold` keeps a device open from then."""
        deletes = [Operations(self.driver, self.cinder, uuid).delete for uuid in instances]
        with spans_of(self.driver, "_disconnect_volume") as spans:
            if hold:
                self._hold_from_disconnect(**hold)
            for thread in [eventlet.spawn(delete) for delete in deletes]:
                thread.wait()
        return seconds_across(spans)

    def _hold_from_disconnect(self, device, seconds):
        held, disconnect = os.open(device, os.O_RDONLY), self.driver._disconnect_volume

        def disconnect_while_held(*args, **kwargs):
            eventlet.spawn_after(seconds, os.close, held)
            disconnect(*args, **kwargs)

        self.driver._disconnect_volume = disconnect_while_held
