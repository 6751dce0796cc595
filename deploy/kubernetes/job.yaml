# One fit, on a cluster that ends with it. It needs network-policy.yaml, volume.yaml
# and the Secret that turns on TLS:
#
#   ../make-tls.sh tls /etc/dask && kubectl create secret generic dask-uat-tls --from-file tls
#
# The operator would give out a tcp:// address, so DASK_SCHEDULER_ADDRESS repeats the name below.
# The fit's arguments are at the end.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: dask-uat-fit
  labels:
    app.kubernetes.io/part-of: dask-uat
spec:
  cluster:
    spec:
      worker:
        replicas: 4
        spec:
          <<: &pod
            automountServiceAccountToken: false
            securityContext:
              runAsNonRoot: true
              fsGroup: 10001
              fsGroupChangePolicy: OnRootMismatch
              seccompProfile: {type: RuntimeDefault}
            volumes:
              - {name: tmp, emptyDir: {}}
              - {name: data, persistentVolumeClaim: {claimName: dask-uat-data}}
              - {name: tls, secret: {secretName: dask-uat-tls, defaultMode: 288}}  # 0440
          containers:
            - <<: &container
                image: dask-uat:cpu
                securityContext:
                  allowPrivilegeEscalation: false
                  readOnlyRootFilesystem: true
                  capabilities: {drop: [ALL]}
                volumeMounts:
                  - {name: tmp, mountPath: /tmp}
                  - {name: data, mountPath: /data}
                  - {name: tls, mountPath: /etc/dask, readOnly: true}
              name: worker
              args: [dask, worker, --name, $(DASK_WORKER_NAME), --no-dashboard,
                     --nthreads, $(CORES), --memory-limit, $(MEMORY)]
              env:
                - {name: DASK_SCHEDULER_ADDRESS, value: "tls://dask-uat-fit-scheduler:8786"}
                - {name: CORES, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
                - {name: MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory}}}
              resources:
                limits: {cpu: "4", memory: 8Gi}
      scheduler:
        spec:
          <<: *pod
          containers:
            - <<: *container
              name: scheduler
              args: [dask, scheduler, --no-dashboard]
              resources:
                limits: {cpu: "1", memory: 4Gi}
              # The operator looks these ports up by name.
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
                - {name: http-dashboard, containerPort: 8787, protocol: TCP}
              readinessProbe:
                httpGet: {port: http-dashboard, path: /health}
        service:
          # Never NodePort or LoadBalancer: the HTTP pages ask for no key.
          type: ClusterIP
          selector:
            dask.org/cluster-name: dask-uat-fit
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
            - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
  job:
    spec:
      <<: *pod
      # Bad input would fail for ever. After a crash, make the job again: the checkpoint is kept.
      restartPolicy: Never
      initContainers:
        # The fit divides its work among the workers that it finds. The last argument is how many.
        - <<: *container
          name: wait-for-workers
          args:
            - python
            - -c
            - |
              import sys
              from distributed import Client

              with Client(sys.argv[1], timeout=1800) as client:
                  client.wait_for_workers(int(sys.argv[2]), timeout=1800)
            - tls://dask-uat-fit-scheduler:8786
            - "4"
          resources:
            limits: {cpu: "1", memory: 1Gi}
      containers:
        - <<: *container
          name: fit
          env:
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://dask-uat-fit-scheduler:8786"}
          resources:
            limits: {cpu: "2", memory: 8Gi}
          args:
            - dask-uat
            - fit
            - --scheduler=$(DASK_SCHEDULER_ADDRESS)
            - /data/samples.zarr
            - --checkpoint=/data/checkpoint
            - --out=/data/model.zarr
