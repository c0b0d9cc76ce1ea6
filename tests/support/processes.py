"""Runs a program for the length of a test."""

import contextlib
import subprocess


@contextlib.contextmanager
def running(log_file, *command, **options):
    with log_file.open("wb") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, **options)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()
            # pytest shows this only for a test that failed.
            print(f"{log_file} ends with:\n{log_file.read_text(errors='replace')[-1500:]}")
