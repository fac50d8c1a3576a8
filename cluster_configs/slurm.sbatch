#!/bin/bash
# Runs one lc-ray command on a Ray cluster that lasts as long as the Slurm job:
#
#   sbatch cluster_configs/slurm.sbatch run /scratch/me/news.txt -o /scratch/me/bert --layers 12
#   sbatch --nodes=8 cluster_configs/slurm.sbatch bcn build /scratch/me/bert /scratch/me/crawl -o /scratch/me/bcn
#
# Activate the environment that has lc-ray before you submit. It, the model and the folders must be on a file system
# that every node mounts. If the job runs out of time, the same command resumes it.
#
# Change the sizes below to your cluster's, and add your --partition and --account.
#SBATCH --job-name=lc-ray
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=32
#SBATCH --gpus-per-task=4
#SBATCH --mem=0
#SBATCH --time=04:00:00
# Ray takes fixed ports, and at the end it stops all your Ray processes on a node. So the nodes must not be shared.
#SBATCH --exclusive

set -euo pipefail

if [ "$#" = 0 ]; then
    echo "Give an lc-ray command, such as: sbatch slurm.sbatch run news.txt -o runs/bert" >&2
    exit 2
fi

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
address="${nodes[0]}:6379"

# Without a token, any user who can reach these nodes could run code on them. srun passes it on in the environment.
export RAY_AUTH_MODE=token
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled
# Importing from a shared file system can take longer than the 30 s that Ray waits for its nodes by default.
export RAY_SYMMETRIC_RUN_CLUSTER_WAIT_TIMEOUT=600

# A count of GPUs may come with their type, as in a100:4.
gpus="${SLURM_GPUS_PER_TASK:-0}"

# Every node runs this. The first starts Ray's head and then the command, and the others join it as workers.
srun --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    ray symmetric-run --address "$address" --min-nodes "$SLURM_JOB_NUM_NODES" \
    --num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="${gpus##*:}" \
    -- lc-ray "$@" --address "$address"
