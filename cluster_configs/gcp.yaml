# For `ray up`: a CPU head, and up to eight spot machines with an L4 GPU each.
# Replace each YOUR_... first. docs/cluster.md has the steps. This has been validated, and never launched.
cluster_name: lc-ray
max_workers: 8
upscaling_speed: 8
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: gcp
  region: us-central1
  availability_zone: us-central1-a
  project_id: YOUR_PROJECT

auth:
  ssh_user: ubuntu  # it must have uid 1000, as the images' user has, to hand over Ray's token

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
      machineType: n2-standard-8
      disks:
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams:
            diskSizeGb: 150
            sourceImage: YOUR_IMAGE  # with Docker, the NVIDIA container toolkit, and driver 580 or later
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      machineType: g2-standard-8
      scheduling:
        provisioningModel: SPOT
        instanceTerminationAction: DELETE
        onHostMaintenance: TERMINATE
      # The launcher gives this account to the head alone. The workers need the bucket too.
      serviceAccounts:
        - email: ray-autoscaler-sa-v1@YOUR_PROJECT.iam.gserviceaccount.com
          scopes: [https://www.googleapis.com/auth/cloud-platform]
      disks:
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams:
            diskSizeGb: 200
            sourceImage: YOUR_IMAGE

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
