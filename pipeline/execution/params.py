"""The `launch` parameters."""

import re
from dataclasses import dataclass

from bank.settings import setting

ENDPOINT = re.compile(r"(?:[\w.-]+|\[[\w:.]+\])(?::(?P<port>\d{1,5}))?")


@dataclass(frozen=True)
class LaunchParams:
    """The processes that share segment, parse, train and evaluate. A change here reruns nothing."""

    processes: int = setting(1, "on each node; with CUDA, one for each GPU", ge=1, le=256)
    nodes: int = setting(1, "machines that share this directory; start the stage on each", ge=1, le=256)
    rendezvous: str = setting("", "HOST:PORT of one of several nodes")
    timeout: int = setting(600, "seconds that a node waits for the others to start the stage", ge=1)

    def __post_init__(self) -> None:
        endpoint = ENDPOINT.fullmatch(self.rendezvous)
        if self.nodes > 1 and (endpoint is None or int(endpoint["port"] or 0) > 65535):
            raise ValueError("several nodes need a rendezvous: HOST:PORT of one of them")
