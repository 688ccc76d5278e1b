# Ray's cluster launcher on EC2: a small head, and spot GPU nodes that start when a job needs them.
# Set the Docker image, MLFLOW_TRACKING_URI and the instance profiles. Both need your bucket, and
# the head's also needs ssm:GetParameters, to find the machine image. Then:
#   ray get-auth-token --generate
#   ray up aws.yaml
#   ray dashboard aws.yaml    # Forwards the Jobs API to http://127.0.0.1:8265.
cluster_name: raydehaze
max_workers: 8
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: raydehaze:0.1.0
  container_name: raydehaze
  run_options:
    - --ulimit nofile=65536:65536
    - --env RAY_AUTH_MODE=token
    - --env RAY_AUTH_TOKEN_PATH=/home/ray/auth_token
    - --env RAY_health_check_failure_threshold=20  # A node may be out of reach for a minute.
    # By its private address: a server refuses a name that is not in MLFLOW_SERVER_ALLOWED_HOSTS.
    - --env MLFLOW_TRACKING_URI=http://10.0.0.10:5000

file_mounts:
  /home/ray/auth_token: ~/.ray/auth_token

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # Drivers only.
    node_config:
      InstanceType: m6i.xlarge
      # AWS's newest with Docker and a GPU driver. Ray's default has one that is too old for torch.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      IamInstanceProfile: {Name: raydehaze-head}  # It also starts the other nodes.
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g5.2xlarge
      ImageId: *image
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: raydehaze-worker}
      BlockDeviceMappings: *disk

# The image has all that is needed, and a new container has no Ray to stop.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []
head_start_ray_commands:
  - >-
    RAY_enable_autoscaler_v2=1 ray start --head --port=6379 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray start --address=$RAY_HEAD_IP:6379
