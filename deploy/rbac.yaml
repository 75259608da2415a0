# The rights of the node virtual-1. For another node, replace virtual-1 here and in deployment.yaml.
#
# With --as-node, the service account acts as system:node:virtual-1. The Node authorizer then gives it
# the node's own pods and what they name, and NodeRestriction keeps it from changing anything else.
apiVersion: v1
kind: ServiceAccount
metadata: {name: podbridge, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "podbridge:virtual-1:account"}
rules:
- {apiGroups: [""], resources: [users], resourceNames: ["system:node:virtual-1"], verbs: [impersonate]}
- {apiGroups: [""], resources: [groups], resourceNames: ["system:nodes"], verbs: [impersonate]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "podbridge:virtual-1:account"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "podbridge:virtual-1:account"}
subjects: [{kind: ServiceAccount, name: podbridge, namespace: kube-system}]
---
# The account holds the leader's Lease itself, since NodeRestriction allows a node only its heartbeat.
# The Leases are made here, because the right to create one can't be limited to a name.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: podbridge-virtual-1, namespace: kube-system}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: podbridge.broker-virtual-1, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "podbridge:virtual-1:account", namespace: kube-system}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [podbridge-virtual-1, podbridge.broker-virtual-1], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "podbridge:virtual-1:account", namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "podbridge:virtual-1:account"}
subjects: [{kind: ServiceAccount, name: podbridge, namespace: kube-system}]
---
# What this node reads and a kubelet does not.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "podbridge:node"}
rules:
# The UID of this namespace marks the cluster's workloads on the back end.
- {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
# A pod that a policy would restrict is refused.
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "podbridge:virtual-1:node"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "podbridge:node"}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:node:virtual-1"}]
---
# The CA of those who call the kubelet's port. The role is one of Kubernetes' own.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "podbridge:virtual-1:node", namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:node:virtual-1"}]
