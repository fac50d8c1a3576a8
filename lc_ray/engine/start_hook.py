"""What the Slurm script asks of `ray start` and no flag can say. Ray finds it through the variable RAY_START_HOOK."""

from typing import Any


def without_client_server(parameters: Any, is_head: bool) -> None:
    """Keep Ray from serving Ray Client. lc-ray doesn't use that, and its fixed port lets a node have only one head."""
    parameters.ray_client_server_port = None
