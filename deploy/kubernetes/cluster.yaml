# A standing cluster with a CPU and a GPU worker group. It needs network-policy.yaml, volume.yaml
# and the Secret that turns on TLS:
#
#   ../make-tls.sh tls /etc/dask && kubectl create secret generic dask-uat-tls --from-file tls
#
# The operator would give out a tcp:// address, so DASK_SCHEDULER_ADDRESS repeats the name below.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: dask-uat
  labels:
    app.kubernetes.io/part-of: dask-uat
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
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://dask-uat-scheduler:8786"}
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
        dask.org/cluster-name: dask-uat
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
---
apiVersion: kubernetes.dask.org/v1
kind: DaskWorkerGroup
metadata:
  name: dask-uat-gpu
  labels:
    app.kubernetes.io/part-of: dask-uat
spec:
  cluster: dask-uat
  worker:
    replicas: 1
    spec:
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
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: worker
          image: dask-uat:gpu
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: data, mountPath: /data}
            - {name: tls, mountPath: /etc/dask, readOnly: true}
          args: [dask, worker, --name, $(DASK_WORKER_NAME), --no-dashboard,
                 --nthreads, $(CORES), --memory-limit, $(MEMORY), --resources, GPU=1]
          env:
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://dask-uat-scheduler:8786"}
            - {name: CORES, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
            - {name: MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory}}}
          resources:
            limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
