#!/bin/bash
# Run `dask-uat fit` inside one allocation, with a dask worker for each SLURM task.
# Submit it from the environment that has dask-uat. Its arguments are those of `dask-uat fit`,
# or another command and its arguments.
#
#   CPU:  sbatch --ntasks=16 --mem-per-cpu=2G fit.sbatch survey.zarr --out model.zarr
#   GPU:  sbatch --gpus-per-task=1 fit.sbatch survey.zarr --out model.zarr --device gpu
#   Map:  sbatch --ntasks=16 fit.sbatch surface survey.zarr --spacing 1 --out map.tif
#
# The job makes its own TLS key with openssl, and its cluster admits only those who hold that.
# DASK_UAT_INTERFACE names the network interface, such as ib0. See docs/scaling.md.
#
#SBATCH --job-name=dask-uat
#SBATCH --ntasks=4
#SBATCH --cpus-per-task=4
#SBATCH --time=01:00:00
set -euo pipefail

command=fit
if python -c '
import sys
from dask_uat.command import main

sys.exit(sys.argv[1] not in main.commands)
' "${1:-}"; then
    command=$1
    shift
fi

threads=${SLURM_CPUS_PER_TASK:-1}
# The cluster's chatter would bury the fit's own messages.
log=${DASK_UAT_LOG:-slurm-$SLURM_JOB_ID-dask.out}

# The dashboards have no password, so they stay on loopback.
network=(--no-dashboard --dashboard-address 127.0.0.1:0)
if [[ ${DASK_UAT_INTERFACE:-} ]]; then
    network+=(--interface "$DASK_UAT_INTERFACE")
fi

if [[ ${SLURM_MEM_PER_NODE:-} ]]; then
    # SLURM_TASKS_PER_NODE reads like "4(x2),3". The fullest node leaves the least to each worker.
    tasks=$(tr , '\n' <<<"$SLURM_TASKS_PER_NODE" | cut -d '(' -f 1 | sort -n | tail -n 1)
    memory=$((SLURM_MEM_PER_NODE / tasks))MiB
elif [[ ${SLURM_MEM_PER_CPU:-} ]]; then
    memory=$((SLURM_MEM_PER_CPU * threads))MiB
else
    memory=auto
fi
worker=(--nworkers 1 --nthreads "$threads" --memory-limit "$memory")
if [[ ${SLURM_GPUS_PER_TASK:-} ]]; then
    # One device task at a time. SLURM shows each worker its own GPU.
    worker+=(--resources GPU=1)
fi

# shellcheck disable=SC2317  # The trap calls it.
clean_up() {
    # A scheduler that closes takes its workers along. Signalling srun would kill them outright,
    # and leave their scratch folders behind.
    kill "${step:-}" "${scheduler:-}" 2>/dev/null || true
    for _ in {1..50}; do
        [[ $(jobs -pr) ]] || break
        sleep 0.2
    done
    jobs -pr | xargs -r kill 2>/dev/null || true
    rm -rf "$scratch"
}

# Run a command and return its status, or give up if the cluster ends first.
supervise() {
    "$@" &
    step=$!
    while kill -0 "$step" 2>/dev/null; do
        for process in "$scheduler" ${workers:+"$workers"}; do
            if ! kill -0 "$process" 2>/dev/null; then
                tail -n 30 "$log" >&2
                echo "The scheduler or every worker has ended. The whole log is in $log." >&2
                exit 1
            fi
        done
        sleep 0.2
    done
    local finished=$step
    step=
    wait "$finished"
}

scratch=$(mktemp -d)
trap clean_up EXIT
trap 'exit 143' TERM
trap 'exit 130' INT

# use_key FILE: turn on TLS for the processes that this shell starts.
use_key() {
    export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
    for setting in CA_FILE {SCHEDULER,WORKER,CLIENT}__{CERT,KEY}; do
        export "DASK_DISTRIBUTED__COMM__TLS__$setting=$1"
    done
}

# One file holds the key and its certificate.
key=$scratch/key.pem
(
    umask 077
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 \
        -subj /CN=dask-uat -addext keyUsage=critical,digitalSignature,keyCertSign \
        -keyout "$key" -out "$key" 2>>"$log"
) || { echo "openssl could not make the job's key. See $log." >&2 && exit 1; }
use_key "$key"

python -m dask scheduler "${network[@]}" --port 0 --scheduler-file "$scratch/scheduler.json" \
    >>"$log" 2>&1 &
scheduler=$!

# The workers get the address as an argument and the key as input, so no shared folder is needed.
# shellcheck disable=SC2317
await_address() {
    until grep -sq '"address": ".*"' "$scratch/scheduler.json"; do sleep 0.2; done
}
supervise await_address
address=$(sed -n 's/.*"address": "\([^"]*\)".*/\1/p' "$scratch/scheduler.json")

# Each worker has a private folder on its node, for the key and for its kernels. Numba would cache
# those beside the package, where every node writes the same files at once.
# shellcheck disable=SC2016  # Each worker's own shell expands it.
in_own_folder=$(declare -f use_key)'
set -e
own=$(mktemp -d)
trap "rm -rf \"\$own\"" EXIT
(umask 077 && cat >"$own/key.pem")
use_key "$own/key.pem"
NUMBA_CACHE_DIR=${NUMBA_CACHE_DIR:-$own} "$@"
'

# The scheduler hands a lost worker's tasks to the others, so one failure must not end them all.
srun --cpus-per-task "$threads" --kill-on-bad-exit=0 --wait=0 --input=all \
    bash -c "$in_own_folder" worker python -m dask worker "$address" \
    "${network[@]}" "${worker[@]}" --death-timeout 120 <"$key" >>"$log" 2>&1 &
workers=$!

# The fit divides its work among the workers that it finds.
supervise python -c '
import sys
from distributed import Client

with Client(sys.argv[1]) as client:
    client.wait_for_workers(int(sys.argv[2]), timeout=600)
' "$address" "$SLURM_NTASKS"

export NUMBA_CACHE_DIR=${NUMBA_CACHE_DIR:-$scratch/numba}
export DASK_UAT_SCHEDULER=$address
supervise python -m dask_uat "$command" "$@"
