# The rights that podbridge-kubelet needs, given to the service account kube-system/podbridge.
apiVersion: v1
kind: ServiceAccount
metadata: {name: podbridge, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: podbridge}
rules:
# The node, its heartbeat, and leader election.
- {apiGroups: [""], resources: [nodes], verbs: [get, create]}
- {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
# Its pods.
- {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
- {apiGroups: [""], resources: [pods/status], verbs: [update]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
# What they refer to.
- {apiGroups: [""], resources: [configmaps, secrets], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [get]}
- {apiGroups: [""], resources: [services], verbs: [list, watch]}
- {apiGroups: [""], resources: [serviceaccounts/token], verbs: [create]}
# Who may use the kubelet's port, with --client-ca.
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: podbridge}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podbridge}
subjects: [{kind: ServiceAccount, name: podbridge, namespace: kube-system}]
