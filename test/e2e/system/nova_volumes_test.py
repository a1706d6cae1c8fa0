"""The hook's side of the record protocol, with a directory for sysfs and a function for os-brick."""

import json
import tempfile
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

from unmoor_hooks import client, files, sysfs
from unmoor_hooks.nova_volumes import DetachFailed, Operation, VolumeQuarantined, Volumes, is_braked
from unmoor_hooks.records import RecordError

WWID = "360000970000197800123533030313241"


class VolumesTest(unittest.TestCase):
    def setUp(self):
        self.dir = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(mock.patch.object(sysfs, "BLOCK", self.dir / "block"))
        self.write("block/dm-0/dm/uuid", f"mpath-{WWID}\n")
        self.volumes = Volumes(self.dir, str(self.dir / "absent.sock"), worker_wait=0, detach_wait=1)
        self.undo = mock.Mock()

    def write(self, name, text=""):
        (self.dir / name).parent.mkdir(parents=True, exist_ok=True)
        (self.dir / name).write_text(text)

    def info(self, **top):
        data = {"device_path": str(self.dir / "dm-0"), "auth_password": "chap-secret"}
        return {"driver_volume_type": "iscsi", "serial": "v", "data": data, **top}

    def connect(self, instance="a", effect=None, **top):
        os_brick = mock.Mock(side_effect=effect)
        self.volumes.connect(self.info(**top), instance, os_brick, self.undo)
        return os_brick.call_count

    def record(self, name="volumes/v.json"):
        return json.loads((self.dir / "host" / name).read_text())

    def act_as_detach(self):
        self.write(f"host/locks/wwid-{WWID}", "touched")

    def test_the_generation_is_raised_before_os_brick_runs(self):
        seen = []
        self.assertEqual(self.connect(effect=lambda: seen.append(self.record())), 1)
        self.assertEqual([(each["generation"], each["wwid"]) for each in seen], [(1, None)])
        self.assertEqual(self.record(f"wwids/{WWID}"), {**seen[0], "wwid": WWID})
        self.assertEqual((self.dir / "host/volumes/v.json").stat().st_mode & 0o777, 0o660)

    def test_threads_lose_no_update(self):
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda n: self.connect(f"i{n}", multiattach=True), range(48)))
        self.assertEqual(sorted(self.record()["instances"].values()), list(range(1, 49)))

    def test_a_connect_waits_for_a_step_that_holds_the_lock(self):
        with files.locked(self.dir / "host/locks/volume-v"):
            waiting = threading.Event()
            with mock.patch.object(files.time, "sleep", lambda seconds: waiting.set()):
                thread = threading.Thread(target=self.connect)
                thread.start()
                while thread.is_alive() and not waiting.wait(0.05):
                    pass
            self.assertFalse((self.dir / "host/volumes/v.json").exists())
        thread.join()
        self.assertEqual(self.record()["generation"], 1)

    def test_os_brick_runs_again_if_an_older_detach_of_the_wwid_acted_meanwhile(self):
        self.assertEqual(self.connect(effect=self.act_as_detach), 2)

    def test_os_brick_runs_again_if_that_made_it_fail(self):
        self.connect()
        failures = [RuntimeError("the device went away")]

        def os_brick():
            if failures:
                self.act_as_detach()
                raise failures.pop()

        self.assertGreater(self.connect(effect=os_brick), 1)

    def test_os_brick_runs_again_if_it_gave_one_of_several_paths(self):
        single = {"data": {"device_path": str(self.dir / "sda")}}
        self.write("block/sda/device/wwid", f"naa.{WWID[1:]}\n")
        self.assertEqual(self.connect(**single), 1)
        self.assertEqual(self.record()["wwid"], WWID)
        self.write("block/sdb/device/wwid", f"naa.{WWID[1:]}\n")
        self.assertEqual(self.connect(**single), 2)

    def test_a_failed_connect_leaves_no_user_behind(self):
        self.connect("a", multiattach=True)
        with self.assertRaises(RuntimeError):
            self.connect("b", RuntimeError(), multiattach=True)
        self.assertEqual(self.record()["instances"], {"a": 1})

    def test_a_volume_that_is_not_multiattach_has_one_user(self):
        self.connect("a")
        self.connect("b")
        self.assertEqual(self.record()["instances"], {"b": 2})

    def test_a_recycled_wwid_goes_to_the_volume_that_connected_last(self):
        self.connect()
        self.connect(serial="w")
        self.assertEqual(self.record(f"wwids/{WWID}")["volume"], "w")

    def test_a_quarantined_wwid_is_refused_and_disconnected_even_under_a_new_id(self):
        self.write("block/dm-0/dm/name", f"unmoor-quarantine-{WWID}\n")
        with self.assertRaises(VolumeQuarantined):
            self.connect()
        self.undo.assert_called_once()

    def test_a_damaged_record_is_named_and_kept(self):
        for text in ("", "[]", '{"format": 2}', '{"format": 1}'):
            self.write("host/volumes/v.json", text)
            with self.assertRaisesRegex(RecordError, "v.json"):
                self.connect()
            self.assertEqual((self.dir / "host/volumes/v.json").read_text(), text)

    def test_with_no_worker_a_delete_fails_and_both_it_and_a_clean_up_are_spooled_without_secrets(self):
        with self.assertRaises(DetachFailed):
            self.volumes.detach(Operation("delete", "a", None), [self.info()])
        with self.assertLogs(level="ERROR"):
            self.volumes.detach(Operation("evacuation", "a", None), [self.info()])
        spooled = [path.read_text() for path in (self.dir / "host/nova-hook/spool").iterdir()]
        self.assertCountEqual([json.loads(text)["flow"] for text in spooled], ["delete", "evacuation"])
        self.assertNotIn("chap-secret", "".join(spooled))

    def worker(self, reply=None):
        """Stands in for the worker, and gives the requests that reach it."""
        requests = []

        def call(path, request, **timeouts):
            requests.append(request)
            if isinstance(reply, Exception):
                raise reply
            return {"verdict": "clean", "message": ""} if reply is None else reply

        self.enterContext(mock.patch.object(client, "call", call))
        return requests

    def test_any_surprise_fails_a_delete_and_is_spooled_for_a_clean_up(self):
        for reply in (ValueError("torn"), {}, {"verdict": "later", "message": ""}):
            self.worker(reply)
            with self.assertRaises(DetachFailed):
                self.volumes.detach(Operation("delete", "a", None), [self.info()])
            with self.assertLogs(level="ERROR"):
                self.volumes.detach(Operation("migration", "a", None), [self.info()])
        self.assertEqual(len(list((self.dir / "host/nova-hook/spool").iterdir())), 3)

    def test_a_clean_up_names_the_volume_that_it_cannot_describe_and_takes_the_others(self):
        requests = self.worker()
        self.write("host/volumes/damaged.json", '{"format": 1}')
        infos = [self.info(serial="damaged"), {"driver_volume_type": "iscsi"}, self.info()]
        with self.assertLogs(level="ERROR") as logs:
            self.volumes.detach(Operation("migration", "a", None), infos)
        self.assertRegex("".join(logs.output), "volume damaged still.*volume with no id still")
        self.assertEqual([volume["volumeId"] for each in requests for volume in each["volumes"]], ["v"])

    def test_a_failed_first_connect_is_detached_by_address_only_where_nova_abandons_it(self):
        requests = self.worker()

        def fail(instance, flow, **top):
            os_brick, operation = mock.Mock(side_effect=RuntimeError), Operation(flow, instance, None)
            with self.assertRaises(RuntimeError):
                self.volumes.connect(self.info(**top), instance, os_brick, self.undo, operation)

        self.connect("a", multiattach=True)
        fail("a", "failed-attach", multiattach=True)
        fail("b", "failed-attach", multiattach=True)
        fail("c", "failed-start")
        self.assertEqual(requests, [])
        fail("c", "failed-attach")
        self.assertEqual([(each["flow"], each["volumes"][0]["wwid"]) for each in requests], [("failed-connect", None)])

    def test_a_reap_leaves_a_volume_that_is_another_instances_by_now(self):
        requests = self.worker()
        self.connect("b")
        self.connect("a", serial="w")
        self.volumes.detach(Operation("reap", "a", None), [self.info(), self.info(serial="w")])
        self.assertEqual([volume["volumeId"] for each in requests for volume in each["volumes"]], ["w"])

    def test_without_multipath_a_bare_disk_is_connected_once(self):
        self.volumes = Volumes(self.dir, "", worker_wait=0, detach_wait=1, multipath=False)
        for disk in ("sda", "sdb"):
            self.write(f"block/{disk}/device/wwid", f"naa.{WWID[1:]}\n")
        self.assertEqual(self.connect(data={"device_path": str(self.dir / "sda")}), 1)

    def test_a_file_is_the_brake(self):
        self.assertFalse(is_braked(self.dir))
        self.write("observe")
        self.assertTrue(is_braked(self.dir))


if __name__ == "__main__":
    unittest.main()
