# Sends this package along with a job. Paths are relative to the checkout, so submit from there.
py_modules:
  - rllib_nodeq
  - envs/nodeq_envs
