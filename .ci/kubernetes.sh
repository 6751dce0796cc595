#!/bin/bash
# A real Kubernetes API server with the dask operator, for the tests. There is no kubelet, so Pods
# stay Pending. The programs are in FOLDER/tools, the state and logs in FOLDER/state.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/service.sh"

tools=$folder/tools
client_env=("KUBECONFIG=$state/kubeconfig" "KUBECACHEDIR=$state/cache" "PATH=$tools/kubernetes/bin:$PATH")

install_service() {
    if ! command -v ip >/dev/null || ! command -v openssl >/dev/null; then
        apt-get update -qq
        apt-get install -qq --no-install-recommends iproute2 openssl
    fi
    micromamba create --quiet --yes --prefix "$tools/kubernetes" --channel conda-forge \
        etcd kubernetes-client=1.34 kubernetes-server=1.34
    # The operator runs apart from the package, as it does on a real cluster.
    python3 -m venv "$tools/operator"
    "$tools/operator/bin/pip" install -qq --no-compile dask-kubernetes==2026.3.0
}

start_service() {
    local token crds
    token=$(openssl rand -hex 16)
    (
        umask 077
        echo "$token,admin,admin,system:masters" >"$state/tokens.csv"
        openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=localhost \
            -addext subjectAltName=IP:127.0.0.1 \
            -keyout "$state/server.key" -out "$state/server.crt" 2>"$state/openssl.log"
        cat >"$state/kubeconfig" <<CONF
apiVersion: v1
kind: Config
clusters:
  - name: test
    cluster: {server: "https://127.0.0.1:6443", certificate-authority: "$state/server.crt"}
users: [{name: admin, user: {token: "$token"}}]
contexts: [{name: test, context: {cluster: test, user: admin, namespace: default}}]
current-context: test
CONF
    )
    daemon etcd etcd --data-dir "$state/etcd" --listen-peer-urls http://127.0.0.1:2380 \
        --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379
    await etcd inside etcdctl --endpoints 127.0.0.1:2379 endpoint health
    daemon apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 \
        --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
        --tls-cert-file "$state/server.crt" --tls-private-key-file "$state/server.key" \
        --token-auth-file "$state/tokens.csv" --authorization-mode RBAC \
        --service-account-issuer https://127.0.0.1:6443 \
        --service-account-key-file "$state/server.crt" \
        --service-account-signing-key-file "$state/server.key" \
        --service-cluster-ip-range 10.96.0.0/24
    await "the API server" inside kubectl get --raw /readyz --request-timeout 10s

    crds=("$tools"/operator/lib/*/site-packages/dask_kubernetes/operator/deployment/helm/*/crds)
    inside kubectl apply --server-side --filename "${crds[0]}" >"$state/crds.log"
    await "the CRDs" inside kubectl wait --for condition=Established crd --all

    # The operator makes Deployments, and these controllers turn them into Pods.
    daemon controllers kube-controller-manager --kubeconfig "$state/kubeconfig" \
        --secure-port 0 --leader-elect=false \
        --controllers deployment,garbagecollector,replicaset,serviceaccount
    daemon operator "$tools/operator/bin/kopf" run --standalone --all-namespaces \
        --module dask_kubernetes.operator.controller
    await "the controllers" inside kubectl get serviceaccount default
    await "the operator" grep -q "Initial authentication has finished" "$state/operator.log"
}

before_stop() {
    :
}

main "$@"
