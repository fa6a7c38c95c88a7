# For `ray up`, on AWS. It is checked against Ray's schema, but has NOT been run.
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
    node_config: &machine
      InstanceType: c6i.xlarge
      # Ray's default image, Ubuntu 18.04, is too old for torch's wheels.
      ImageId: resolve:ssm:/aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id
      BlockDeviceMappings:
        - { DeviceName: /dev/sda1, Ebs: { VolumeSize: 50 } }
  runners:
    min_workers: 1
    max_workers: 4
    resources: {}
    node_config:
      <<: *machine
      InstanceMarketOptions: { MarketType: spot }

# Run `ray up` from the checkout.
file_mounts:
  ~/rllib-nodeq: .
rsync_filter: [.gitignore]
rsync_exclude: ["**/.git"]

# uv fetches the Python of .python-version. For GPU machines, drop --torch-backend.
setup_commands:
  - test -x ~/.local/bin/uv || curl -LsSf https://astral.sh/uv/install.sh | sh
  - cd ~/rllib-nodeq && ~/.local/bin/uv venv --allow-existing ~/venv
  - >-
    cd ~/rllib-nodeq && ~/.local/bin/uv pip install --python ~/venv --torch-backend cpu
    --constraint constraints.txt --editable . boto3
  - grep -q venv/bin/activate ~/.bashrc || echo 'source ~/venv/bin/activate' >> ~/.bashrc
head_setup_commands: [] # Ray's default calls pip, for boto3.
