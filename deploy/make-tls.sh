#!/bin/bash
# Make a key, a certificate and the dask configuration that turns on TLS with them.
# Every process of the cluster shows this certificate, and accepts no other.
#
#   make-tls.sh FOLDER [MOUNT]
#
# MOUNT is where the processes will see FOLDER, if not in its own place.
set -euo pipefail
umask 077

folder=${1:?Name a new folder for the key.}
mkdir -- "$folder"
mount=${2:-$(realpath -- "$folder")}
cd -- "$folder"

openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 -subj /CN=dask-uat \
    -addext keyUsage=critical,digitalSignature,keyCertSign -keyout key.pem -out cert.pem

# Inside YAML's single quotes, a quote is written twice.
mount=${mount//\'/\'\'}
cat >dask.yaml <<YAML
distributed:
  comm:
    require-encryption: true
    default-scheme: tls
    tls:
      ca-file: '$mount/cert.pem'
      scheduler: &identity
        cert: '$mount/cert.pem'
        key: '$mount/key.pem'
      worker: *identity
      client: *identity
YAML
