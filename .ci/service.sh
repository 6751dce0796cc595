# What the scripts for the test services share. Each defines `install_service`, `start_service` and
# `before_stop`, sets `client_env`, and ends with `main "$@"`.
#
# A service lives in a network namespace whose only interface is loopback. SLURM cannot be bound
# to one address, and in there no port is taken and nothing outside is in reach.
# shellcheck shell=bash

# Field 22 of /proc/PID/stat tells a process from a later one with the same id. Zombies have none.
birth() {
    sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | awk '$1 != "Z" { print $20 }'
}

alive() {
    [[ $2 && $(birth "$1") == "$2" ]]
}

# launch NAME COMMAND...: start a process in the background and note it for `stop`.
launch() {
    local name=$1
    shift
    setsid "$@" </dev/null >"$state/$name.log" 2>&1 &
    echo "$! $name $(birth $!)" >>"$state/processes"
}

daemon() {
    launch "$1" "${enter[@]}" "${@:2}"
}

inside() {
    "${enter[@]}" "$@"
}

# await WHAT COMMAND...: repeat the command until it succeeds, unless a daemon dies first.
await() {
    local what=$1 deadline=$((SECONDS + 120)) pid name born
    shift
    until "$@" >"$state/await.log" 2>&1; do
        while read -r pid name born; do
            alive "$pid" "$born" || fail "$name ended while waiting for $what."
        done <"$state/processes"
        ((SECONDS < deadline)) || fail "Waited two minutes for $what."
        sleep 0.2
    done
}

fail() {
    echo "$*" >&2
    exit 1
}

find_namespace() {
    local pid born
    [[ -s $state/processes ]] && read -r pid _ born <"$state/processes" && alive "$pid" "$born" ||
        return 1
    enter=(nsenter --target "$pid" --net --uts env "${client_env[@]}")
}

start() {
    ! find_namespace || fail "The service in $folder is already running."
    [[ ! -e $state || -e $state/processes ]] || fail "$state is not ours. Name another folder."
    rm -rf "$state"
    mkdir -p "$state"
    trap 'tail -n 20 "$state"/*.log >&2; stop' EXIT
    # getaddrinfo takes a host with 127.0.0.1 alone for one with no network, hence 127.0.0.2.
    launch namespace unshare --net --uts sh -ec "
        hostname localhost
        ip link set lo up
        ip address add 127.0.0.2/8 dev lo
        echo ready
        exec sleep infinity"
    await "the network namespace" grep -qx ready "$state/namespace.log"
    find_namespace
    start_service
    trap - EXIT
}

stop() {
    local pid born tries
    [[ -e $state/processes ]] || return 0
    if find_namespace; then before_stop || true; fi
    tac "$state/processes" | while read -r pid _ born; do
        for ((tries = 0; tries < 100; tries++)); do
            alive "$pid" "$born" || break
            ((tries != 0)) || kill "$pid" || true
            ((tries != 50)) || kill -KILL "$pid" || true
            sleep 0.1
        done
    done
    : >"$state/processes"
}

main() {
    case $1 in
    install) install_service ;;
    start) start ;;
    stop) stop ;;
    run)
        find_namespace || fail "No service is running in $folder."
        exec "${enter[@]}" "${@:3}"
        ;;
    *) fail "$usage" ;;
    esac
}

usage="Usage, as root: $0 install|start|stop FOLDER, or $0 run FOLDER COMMAND..."
(($# >= 2)) || fail "$usage"
folder=$(realpath -m "$2")
state=$folder/state
