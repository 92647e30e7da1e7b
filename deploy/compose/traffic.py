"""Keeps the example model busy, so that there is something to see: traffic.py TRITON_URL."""

import json
import random
import sys
import threading
import time
from urllib.request import urlopen

CLIENTS = 6
MEAN_PAUSE_SECONDS = 0.1
RETRY_SECONDS = 1


def send_forever(url: str) -> None:
    while True:
        rows = random.randint(1, 8)
        tensor = {"name": "INPUT", "datatype": "FP32", "shape": [rows, 4], "data": [1] * rows * 4}
        try:
            with urlopen(url, json.dumps({"inputs": [tensor]}).encode(), timeout=10) as reply:
                reply.read()
        except OSError:  # Triton is starting or restarting
            time.sleep(RETRY_SECONDS)
        time.sleep(random.expovariate(1 / MEAN_PAUSE_SECONDS))


if __name__ == "__main__":
    for _ in range(CLIENTS):
        threading.Thread(
            target=send_forever, args=[f"{sys.argv[1]}/v2/models/example/infer"]
        ).start()
