"""The cluster fixture's second backend: each server in a container, through testcontainers."""

import os
import signal

from testcontainers.core.container import DockerContainer

from nats_balance.demo.servers import LocalServer


class ContainerServer(LocalServer):
    """`program` is the image.

    Host networking keeps the ports, and so the tests, the same for both backends.
    """

    container = None

    @property
    def running(self):
        return self.container is not None

    def start(self):
        config = self.write_config()
        self.container = (
            DockerContainer(str(self.program), network_mode="host", user=f"{os.getuid()}:{os.getgid()}")
            .with_volume_mapping(str(self.folder), str(self.folder), "rw")
            .with_command(["-c", str(config)])
            .start()
        )

    def send(self, number):
        self.container.get_wrapped_container().kill(number.name)

    def stop(self, number=signal.SIGINT):
        if self.container:
            self.send(number)
            self.container.get_wrapped_container().wait()
            self.container.stop()
            self.container = None
