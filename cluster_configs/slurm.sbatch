#!/bin/bash
# Runs one lc-ray command on a Ray cluster that lasts as long as the Slurm job:
#
#   sbatch cluster_configs/slurm.sbatch run /scratch/me/news.txt -o /scratch/me/bert --layers 12
#   sbatch --nodes=8 cluster_configs/slurm.sbatch bcn build /scratch/me/bert /scratch/me/crawl -o /scratch/me/bcn
#
# Activate the environment that has lc-ray before you submit. It must be on a file system that every node mounts, and
# so must the model and the folders, unless they are in a bucket.
#
# Shortly before its time limit the job stops and requeues itself, up to LC_RAY_REQUEUES times (3 by default).
#
# Change the sizes below to your cluster's, and add your --partition and --account.
#SBATCH --job-name=lc-ray
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=32
#SBATCH --gpus-per-task=4
#SBATCH --mem=128G
#SBATCH --time=04:00:00
#
# Slurm warns the script two minutes before the limit. A requeued job adds to its log, and a job outlives a worker node.
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --no-kill

set -euo pipefail

if [ "$#" = 0 ]; then
    echo "Give an lc-ray command, such as: sbatch slurm.sbatch run news.txt -o runs/bert" >&2
    exit 2
fi

# Importing from a shared file system can take minutes.
START_SECONDS=600
STOP_SECONDS=30
# The job's status when it has stopped for lack of time. It is the usual one for "try again".
UNFINISHED=75

say() { echo "slurm.sbatch: $*" >&2; }
is_running() { kill -0 "$1" 2>/dev/null; }

# Runs in a job step on each node. Starts Ray with the given options, and prints the cluster's address once it is up.
ray_node() {
    local ray="" status
    temp=$(mktemp -d "${RAY_TMPDIR:-/tmp}/lc-ray.XXXXXX") || exit
    # Ray keeps nothing that needs saving. Left to end by itself, it would wait for a head that has ended already.
    trap '[ -z "$ray" ] || kill -KILL -- "-$ray"; wait 2>/dev/null; rm -rf "$temp"; exit 0' TERM

    # Ray's head asks three clouds' metadata services where it runs, unless this file is in its home folder.
    # So it gets a home of its own, with links to all that is in yours.
    if [ "$1" = --head ]; then
        mkdir -p "$temp/home" "$HOME/.cache"
        find "$HOME/" -mindepth 1 -maxdepth 1 ! -name ray_bootstrap_config.yaml -exec ln -s -t "$temp/home" {} +
        echo '{}' > "$temp/home/ray_bootstrap_config.yaml" || exit
        export HOME=$temp/home
    fi

    # Port 0 is any free one, so that jobs can share a node. setsid gives Ray's processes a group of their own.
    setsid ray start --block "$@" --temp-dir="$temp" \
        --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0 > "$temp/start.log" 2>&1 &
    ray=$!
    while kill -0 "$ray" 2>/dev/null && [ ! -s "$temp/ray_current_cluster" ]; do sleep 0.5; done
    [ ! -s "$temp/ray_current_cluster" ] || echo "$(cat "$temp/ray_current_cluster")"
    wait "$ray"
    status=$?
    echo "Ray ended on $SLURMD_NODENAME with status $status. Its logs stay there, in $temp. It said:" >&2
    tail -n 30 "$temp/start.log" >&2
    exit 1
}

on_node() {
    srun --nodelist="$1" --nodes=1 --ntasks=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" --export=ALL --quiet "${@:2}"
}

start_ray_on() {
    on_node "$1" bash -c "$(declare -f ray_node); ray_node \"\$@\"" ray_node "${@:2}" "${sizes[@]}" > "$addresses/$1" &
    steps[$1]=$!
}

wait_for_ray_on() {
    until [ -s "$addresses/$1" ]; do
        if ! is_running "${steps[$1]}" || [ "$SECONDS" -gt "$START_SECONDS" ]; then
            say "Ray didn't start on $1."
            exit 1
        fi
        sleep 0.5
    done
}

wait_for_end_of() {
    local process end=$((SECONDS + STOP_SECONDS))
    for process in "$@"; do
        while is_running "$process" && [ "$SECONDS" -lt "$end" ]; do sleep 0.5; done
    done
}

# Ends the command as Ctrl-C would, so that it releases its folder, and then this job's steps. Slurm kills what is left.
stop() {
    trap '' USR1 TERM
    if [ -n "$command" ] && is_running "$command"; then
        kill -INT "$command" || true
        wait_for_end_of "$command"
        ! is_running "$command" || kill -KILL "$command" || true
    fi
    scancel --quiet --signal=TERM "$SLURM_JOB_ID" || true
    wait_for_end_of "${steps[@]}"
    rm -rf "$addresses"
}

out_of_time() {
    trap - EXIT
    say "The time limit is near, so the job stops."
    stop
    # A job that couldn't even begin would do no better next time.
    if [ -n "$command" ] && [ "${SLURM_RESTART_COUNT:-0}" -lt "${LC_RAY_REQUEUES:-3}" ]; then
        say "Requeuing the job, which will resume."
        scontrol requeue "$SLURM_JOB_ID" && exit "$UNFINISHED"
    fi
    say "The work is unfinished. Submit the same command to resume it."
    exit "$UNFINISHED"
}

declare -A steps=()
command=""
addresses=$(mktemp -d)
trap stop EXIT
trap out_of_time USR1
trap 'exit 143' TERM

# Without a token, any user who can reach these nodes could run code on them. srun passes it on in the environment.
export RAY_AUTH_MODE=token
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled
export RAY_START_HOOK=lc_ray.engine.start_hook.without_client_server

# Ray would size itself by the whole node. A count of GPUs may come with their type, as in a100:4.
gpus="${SLURM_GPUS_PER_TASK:-${SLURM_GPUS_ON_NODE:-0}}"
sizes=(--num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="${gpus##*:}")
mebibytes="${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * SLURM_CPUS_PER_TASK))}"
if [ "$mebibytes" -gt 0 ]; then
    sizes+=(--object-store-memory=$((mebibytes * 1024 * 1024 / 5)))
fi

head=$SLURMD_NODENAME
mapfile -t workers < <(scontrol show hostnames "$SLURM_JOB_NODELIST" | grep -Fxv "$head")
if [ "${#workers[@]}" = 0 ]; then
    # Despite its name, this keeps Ray on loopback on Linux too.
    export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0
    head_ip=127.0.0.1
else
    # This node's name may lead to 127.0.1.1 here, so another node is asked at which address it sees this one.
    head_ip=$(on_node "${workers[0]}" printenv SLURM_LAUNCH_NODE_IPADDR)
fi

start_ray_on "$head" --head --node-ip-address="$head_ip" --port=0 --include-dashboard=false --no-monitor
wait_for_ray_on "$head"
address=$(cat "$addresses/$head")
for node in "${workers[@]}"; do start_ray_on "$node" --address="$address"; done
for node in "${workers[@]}"; do wait_for_ray_on "$node"; done
say "Ray is up at $address, on ${#steps[@]} node(s), after $SECONDS s."

# Without job control, a command in the background would ignore SIGINT.
set -m
lc-ray "$@" --address "$address" &
command=$!
set +m
while is_running "$command"; do
    if ! is_running "${steps[$head]}"; then
        say "Ray's head has ended. Submit the same command to resume the work."
        exit 1
    fi
    sleep 1
done
wait "$command"
