"""The forms in which people have a log. Each takes its clean text."""

import csv
import gzip
import io
import json
import re

STAMP = "2024-06-01T12:00:00.123456789Z"


def each_line(change):
    return lambda text: "".join(f"{change(line)}\n" for line in text.splitlines())


def docker_json(line):
    entry = json.dumps({"log": f"{line}\n", "stream": "stderr", "time": STAMP}, separators=",:")
    return entry.replace("<", "\\u003c").replace(">", "\\u003e")


def cloud_entry(line):
    return {"insertId": "a1", "textPayload": line, "timestamp": STAMP}


def gke_entry(line):
    """GKE moves the header into fields of the entry."""
    match = re.fullmatch(r"[IWE](\d\d)(\d\d) (\S+) (\d+) (\S+):(\d+)\] (.*)", line)
    if not match:
        return cloud_entry(line)
    month, day, clock, pid, file, number, message = match.groups()
    return {
        "jsonPayload": {"message": message, "pid": pid},
        "sourceLocation": {"file": file, "line": number},
        "timestamp": f"2024-{month}-{day}T{clock.rstrip('0').rstrip('.')}Z",
    }


def array(entry, order=list, **layout):
    return lambda text: json.dumps([entry(line) for line in order(text.splitlines())], **layout)


def joined_lines(text):
    """Two threads write at once, and the newline between their lines comes after both."""
    return re.sub(r"\n([IWE]\d{4} [^\n]*)\n", r"\1\n\n", text)


def as_csv(text):
    output = io.StringIO()
    csv.writer(output).writerows([STAMP, line, "INFO"] for line in text.splitlines())
    return output.getvalue()


FORMS = {
    "kubectl --timestamps": each_line(lambda line: f"{STAMP} {line}"),
    "kubectl --prefix": each_line(lambda line: f"[pod/triton-7d9f/triton] {line}"),
    "compose": each_line(lambda line: f"triton-1  | {line}"),
    "compose in colour": each_line(lambda line: f"\x1b[36mtriton-1  |\x1b[0m {line}"),
    "cri": each_line(lambda line: f"{STAMP} stderr F {line}"),
    "journal": each_line(lambda line: f"Jun 01 12:00:00 node7 tritonserver[812]: {line}"),
    "colours": each_line(lambda line: f"\x1b[1;32m{line[:5]}\x1b[0m{line[5:]}\x1b[K"),
    "docker json": each_line(docker_json),
    "docker json from a terminal": each_line(lambda line: docker_json(f"{line}\r")),
    "docker json with labels": each_line(
        lambda line: docker_json(line).replace(',"time"', ',"attrs":{"app":"a"},"time"')
    ),
    "cloud logging lines": each_line(lambda line: json.dumps(cloud_entry(line))),
    "cloud logging array": array(cloud_entry, indent=2),
    "cloud logging on one line": array(cloud_entry),
    "cloud logging newest first": array(cloud_entry, reversed, indent=2),
    "cloud logging from gke": array(gke_entry, reversed, indent=2),
    "jq": each_line(lambda line: json.dumps(cloud_entry(line), indent=2)),
    "newest first": lambda text: "\n".join(reversed(text.splitlines())),
    "header twice": each_line(lambda line: f"I0601 11:59:59.000000 77 launcher.py:12] {line}"),
    "two messages on a line": joined_lines,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no last newline": str.rstrip,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-le unmarked": lambda text: text.encode("utf-16-le"),
    "utf-16-be unmarked": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "stray bytes": lambda text: b"\xfe\x80 junk\n" + text.encode(),
    "hole of zeros": lambda text: b"\0" * 5000 + text.encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip in two parts": lambda text: b"".join(
        gzip.compress(part.encode()) for part in (text[:999], text[999:])
    ),
    "gzip of utf-16 json": lambda text: gzip.compress(
        each_line(docker_json)(text).encode("utf-16")
    ),
}


def essentials(analysis):
    """All but the names of the file and the container."""
    return [{**run, "log": "", "container": ""} for run in analysis["runs"]]
