# Samples, checkpoints and models. Every Pod mounts it at /data, so its storage class must allow
# ReadWriteMany.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: dask-uat-data
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 100Gi
