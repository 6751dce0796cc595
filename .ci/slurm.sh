#!/bin/bash
# A real one-node SLURM for the tests. Its state and logs are in FOLDER/state.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/service.sh"

client_env=("SLURM_CONF=$state/slurm.conf")

install_service() (
    # Debian starts a daemon on installing it, unless this hook forbids it.
    hook=/usr/sbin/policy-rc.d
    if [[ ! -e $hook ]]; then
        trap 'rm "$hook"' EXIT
        printf '#!/bin/sh\nexit 101\n' >"$hook"
        chmod +x "$hook"
    fi
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
        iproute2 munge openssl slurm-client slurmctld slurmd
)

start_service() {
    # The node claims more than the machine has, so that jobs of the default size start at once.
    # Its GPUs are links to the null device, which is enough for SLURM to hand them out.
    for gpu in "$state"/gpu{0..3}; do ln -s /dev/null "$gpu"; done
    echo "Name=gpu File=$state/gpu[0-3]" >"$state/gres.conf"
    cat >"$state/slurm.conf" <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MessageTimeout=60
ReturnToService=2
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=64 RealMemory=262144 Gres=gpu:4
PartitionName=test Nodes=localhost Default=YES DefMemPerCPU=1024 State=UP
CONF
    mungekey --create --keyfile "$state/munge.key"
    # --force accepts a socket in a folder that only root can enter.
    daemon munged munged --foreground --force --key-file "$state/munge.key" \
        --socket "$state/munge.socket" --pid-file "$state/munged.pid" --seed-file "$state/munge.seed"
    await munged munge --no-input --socket "$state/munge.socket"
    daemon slurmctld slurmctld -D
    daemon slurmd slurmd -D
    await "an idle node" node_is_idle
}

node_is_idle() {
    [[ $(inside timeout 10 sinfo --noheader --format=%t) == idle ]]
}

before_stop() {
    # Jobs are not the daemons' children, and would outlive them.
    inside timeout 10 scancel --partition=test || return
    for _ in {1..200}; do
        [[ $(inside timeout 10 squeue --noheader) ]] || return 0
        sleep 0.2
    done
}

main "$@"
