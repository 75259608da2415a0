# Of the pods, only web may call cache.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: cache}
spec:
  podSelector: {matchLabels: {app: cache}}
  ingress: [{from: [{podSelector: {matchLabels: {app: web}}}]}]
---
# These pods may call nobody.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: silent}
spec:
  podSelector: {matchExpressions: [{key: app, operator: In, values: [worker, silent]}]}
  policyTypes: [Egress]
