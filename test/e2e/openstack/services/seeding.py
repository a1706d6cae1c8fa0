"""Lets a test put rows into a running service's database: one JSON call a line on stdin, one reply a line on stdout."""

import json
import os
import sys
import traceback

from eventlet import tpool


def serve(functions):
    """Answers until stdin closes, and then ends the process, so that it never outlives its test."""
    by_name = {function.__name__: function for function in functions}
    print("SEED {}", flush=True)
    while line := tpool.execute(sys.stdin.readline):
        name, arguments = json.loads(line)
        try:
            reply = {"result": by_name[name](**arguments)}
        except Exception:
            reply = {"error": traceback.format_exc()}
        print("SEED", json.dumps(reply), flush=True)
    os._exit(0)
