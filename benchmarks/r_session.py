"""A persistent R process, in which the peers written in R are run."""

import select
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.suites.signals import Array

# For each input line: read x from the binary file, evaluate the line, overwrite the file with the value, and reply.
SERVER_SCRIPT = """
suppressMessages({library(logspline); library(mclust); library(ks)})
path <- commandArgs(TRUE)[1]; input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  x <- readBin(path, "double", file.size(path) / 8); set.seed(1)
  reply <- tryCatch({
    capture.output(value <- suppressWarnings(eval(parse(text = line), globalenv())))
    writeBin(as.double(value), path); "ok"
  }, error = function(e) gsub("\\n", " ", conditionMessage(e)))
  cat("reply ", reply, "\\n", sep = ""); flush(stdout())
}
"""
REPLY_PREFIX = b"reply "


class RSession:
    """The process starts on first use, and restarts after a timeout."""

    def __init__(self, timeout_seconds: float) -> None:
        self.timeout_seconds = timeout_seconds
        self.directory = tempfile.TemporaryDirectory()
        self.vector_path = Path(self.directory.name, "x")
        self.script_path = Path(self.directory.name, "server.R")
        self.script_path.write_text(SERVER_SCRIPT)
        self.process: subprocess.Popen[bytes] | None = None

    def evaluate_code(self, code: str, x: Array) -> Array:
        """Return the value of one line of R `code`, in which `x` is a flat vector."""
        self.process = self.process or subprocess.Popen(
            ["Rscript", self.script_path, self.vector_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        assert self.process.stdin
        assert self.process.stdout
        x.tofile(self.vector_path)
        try:
            self.process.stdin.write(code.encode() + b"\n")
            line = b""
            while not line.startswith(REPLY_PREFIX):
                if not select.select([self.process.stdout], [], [], self.timeout_seconds)[0]:
                    raise TimeoutError(f"R did not reply within {self.timeout_seconds} s to {code!r}")
                if not (line := self.process.stdout.readline()):
                    raise ChildProcessError(f"the R process exited while evaluating {code!r}")
        except OSError:
            self.stop_process()
            raise
        if line != REPLY_PREFIX + b"ok\n":
            raise RuntimeError(line.removeprefix(REPLY_PREFIX).decode().strip())
        return np.fromfile(self.vector_path)

    def stop_process(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
        self.process = None
