# A patch that keeps a DaemonSet off virtual nodes, whatever it tolerates:
#   kubectl patch daemonset NAME --patch-file off-virtual-nodes.yaml
# It replaces the DaemonSet's own required node affinity. If there is one, add the expression to each of its terms instead.
spec:
  template:
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: type, operator: NotIn, values: [virtual-kubelet]}]}]
