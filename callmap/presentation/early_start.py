"""Giving a server's first page a Python that is already importing. Voila's spare kernels would double the memory."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from jupyter_client import LocalProvisioner, launch_kernel


class _Adopter(LocalProvisioner):
    """Takes over a running `process` instead of starting one."""

    async def launch_kernel(self, cmd: list[str], **options: Any) -> Any:
        if self.process is None or self.process.poll() is not None:  # as when a kernel is restarted
            return await super().launch_kernel(cmd, **options)
        assert self.process.stdin
        with self.process.stdin as orders:
            orders.write(json.dumps([cmd[cmd.index("-f") :], options["env"]]).encode() + b"\n")
        self.pid = self.process.pid
        self.pgid = os.getpgid(self.pid) if hasattr(os, "getpgid") else None
        return self.connection_info


@contextmanager
def early_kernel() -> Iterator[type]:
    """Start `kernel.main`. Yields a class for Voila's `multi_kernel_manager_class`, which makes it the first kernel."""
    # -P: a helpers.py in the user's folder must not hide this package.
    command = [sys.executable, "-P", "-c", "from callmap.presentation.kernel import main; main()"]
    waiting = [launch_kernel(command, stdin=subprocess.PIPE)]
    try:
        from jupyter_server.services.kernels.kernelmanager import AsyncMappingKernelManager

        class Kernels(AsyncMappingKernelManager):
            def pre_start_kernel(self, kernel_name: str | None, kwargs: Any) -> Any:
                manager, name, kernel_id = super().pre_start_kernel(kernel_name, kwargs)
                if waiting:
                    manager.provisioner = _Adopter(kernel_id=kernel_id, kernel_spec=manager.kernel_spec, parent=manager)
                    manager.provisioner.process = waiting.pop()
                return manager, name, kernel_id

        yield Kernels
    finally:
        for process in waiting:
            process.kill()
            process.communicate()
