# TLS does not cover dask's HTTP pages. This admits only Pods of the same namespace with our label,
# and the operator, which calls the scheduler before it shrinks a group.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dask-uat
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/part-of: dask-uat
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/part-of: dask-uat
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: dask-operator
          podSelector:
            matchLabels:
              app.kubernetes.io/name: dask-kubernetes-operator
      ports:
        - port: 8786
        - port: 8787
