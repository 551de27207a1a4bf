"""The body of `infra/verify`. Its argument is the folder of binaries."""

import json
import signal
import subprocess
import sys
import tempfile
from copy import deepcopy
from pathlib import Path

from samtranslator.yaml_helper import yaml_parse

from emulator import Emulator, Failure, Relay, Template, executable, running

TEMPLATE = Path(__file__).parents[2] / "template.yaml"
# A presigned upload acts with this role, so only a real upload can tell that the action is gone.
ROLE, ACTION = "MediaRole", "s3:PutObject"
DOCTOR_SECS = 600


def verify(emulator: Emulator, binaries: Path) -> None:
    restante = executable(binaries, "restante")
    template = emulator.package(yaml_parse(TEMPLATE.read_text()), binaries)

    print("Deploying template.yaml, with IAM enforced")
    if failed := doctor(restante, emulator.deploy("whole", template)):
        raise Failure(f"doctor failed: {', '.join(failed)}")

    print(f"Deploying it again in the same account, without {ACTION} in {ROLE}")
    failed = doctor(restante, emulator.deploy("lacking", without(template, ROLE, ACTION)))
    if not failed:
        raise Failure(f"doctor passed without {ACTION}, so its passing proves nothing about IAM")
    print(f"Verified: doctor passes, and without {ACTION} it fails at: {', '.join(failed)}")


def without(template: Template, role: str, action: str) -> Template:
    template = deepcopy(template)
    granting = [
        statement
        for policy in template["Resources"][role]["Properties"]["Policies"]
        for statement in policy["PolicyDocument"]["Statement"]
        if action in statement["Action"]
    ]
    if not granting:
        raise Failure(f"{role} has no {action} to remove")
    for statement in granting:
        statement["Action"].remove(action)
    return template


def doctor(restante: Path, relay: Relay) -> list[str]:
    """The checks that failed. A crash, or a relay that does nothing at all, is no such result."""
    command = [str(restante), "--json", "doctor", "--relay", relay.url, "--code", relay.code]
    try:
        run = subprocess.run(
            command, stdout=subprocess.PIPE, text=True, env={}, timeout=DOCTOR_SECS, check=False
        )
    except subprocess.TimeoutExpired:
        raise Failure(f"doctor did not end within {DOCTOR_SECS} seconds") from None
    print(run.stdout, end="")
    checks = [line for line in map(json.loads, run.stdout.splitlines()) if "check" in line]
    failed = [check["check"] for check in checks if not check["ok"]]
    if len(failed) == len(checks) or run.returncode != (1 if failed else 0):
        passed = len(checks) - len(failed)
        raise Failure(f"doctor exited {run.returncode}, passing {passed} of {len(checks)} checks")
    return failed


def print_logs(emulator: Emulator) -> None:
    """The end of the emulator's log, and whatever the functions warned of."""
    print(*emulator.log.read_text().splitlines()[-10:], sep="\n")
    logs = emulator.client("logs")
    for group in logs.describe_log_groups()["logGroups"]:
        name = group["logGroupName"]
        for event in logs.filter_log_events(logGroupName=name)["events"]:
            if any(sign in event["message"] for sign in ("WARN", "ERROR", "Error", "panicked")):
                print(f"{name}: {event['message']}")


def main(binaries: Path) -> None:
    # Unwinding is what stops the emulator.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory() as folder, running(Path(folder)) as emulator:
        try:
            verify(emulator, binaries)
        except Failure:
            print_logs(emulator)
            raise


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]).resolve())
    except Failure as failure:
        sys.exit(f"infra/verify: {failure}")
