"""The built-in example cluster, for `--example`."""

from pathlib import Path

CONFIG = str(Path(__file__).with_name("config.yaml"))
CLUSTER = str(Path(__file__).with_name("cluster.yaml"))
