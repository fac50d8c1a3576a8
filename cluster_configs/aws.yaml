# For `ray up`: a CPU head, and up to eight spot machines with an L4 GPU each.
# Replace each YOUR_... first. docs/cluster.md has the steps. This has been validated, and never launched.
cluster_name: lc-ray
max_workers: 8
upscaling_speed: 8
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: aws
  region: us-west-2
  availability_zone: us-west-2a,us-west-2b,us-west-2c
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

# For a private registry, add its `docker login` to initialization_commands.
docker:
  container_name: lc-ray
  head_image: YOUR_REGISTRY/lc-ray:cpu
  worker_image: YOUR_REGISTRY/lc-ray:cuda
  run_options: ["--ulimit nofile=65536:65536"]
  # The launcher adds the GPUs only if Docker lists a runtime called nvidia-container-runtime, which it may not.
  worker_run_options: ["--gpus all"]

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it runs the driver, and no work
    node_config:
      InstanceType: m6i.2xlarge
      ImageId: YOUR_AMI  # Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu), for its Docker and driver
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 150, VolumeType: gp3}}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g6.2xlarge
      ImageId: YOUR_AMI
      InstanceMarketOptions: {MarketType: spot}
      # The launcher gives a role to the head alone. The workers need the bucket too.
      IamInstanceProfile: {Name: ray-autoscaler-v1}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}

# The images hold everything, and the launcher's defaults would install another Ray.
setup_commands: []
head_setup_commands: []

# The dashboard runs code for whoever reaches it, so it stays on loopback: `ray dashboard` tunnels to it.
# LC_RAY_NODES tells lc-ray what the autoscaler may add. Keep it in step with the `gpu` nodes above.
head_start_ray_commands:
  - ray stop
  - >-
    LC_RAY_NODES=nodes=8,cpus=8,gpus=1
    ray start --head --port=6379 --num-cpus=0 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
