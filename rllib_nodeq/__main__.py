"""`python -m rllib_nodeq`: the `nodeq` command, where the package is not installed."""

from rllib_nodeq.cli import main

main()
