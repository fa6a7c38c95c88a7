# For `ray up`, on AWS. It has NOT been run: the tests cover `ray job submit` on local clusters only.
cluster_name: nodeq
max_workers: 4

provider:
  type: aws
  region: us-west-2

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: { CPU: 0 } # The driver trains here; runners go to the workers.
    node_config:
      InstanceType: c6i.xlarge
  runners:
    min_workers: 1
    max_workers: 4
    resources: {}
    node_config:
      InstanceType: c6i.xlarge
      InstanceMarketOptions: { MarketType: spot }

# Run `ray up` from the checkout.
file_mounts:
  ~/rllib-nodeq: .
rsync_filter: [.gitignore]
setup_commands:
  - pip install --constraint ~/rllib-nodeq/constraints.txt ~/rllib-nodeq
