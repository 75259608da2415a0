# The pod network, for Docker and Nomad. docs/network.md explains it. Apply rbac.yaml first.
# Set the image. For a node that is not called virtual-1, replace that name.
apiVersion: v1
kind: Namespace
metadata:
  name: podbridge-network
  labels: {pod-security.kubernetes.io/enforce: privileged}
---
# Each agent keeps one Peer, which is named after its public key.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: peers.network.podbridge.dev}
spec:
  group: network.podbridge.dev
  scope: Namespaced
  names: {kind: Peer, plural: peers, singular: peer}
  versions:
  - name: v1
    served: true
    storage: true
    additionalPrinterColumns:
    - {name: Node, type: string, jsonPath: .spec.node}
    - {name: Machine, type: string, jsonPath: .spec.machine}
    - {name: Range, type: string, jsonPath: .spec.range}
    - {name: Endpoint, type: string, jsonPath: .spec.endpoint}
    - {name: Ready, type: boolean, jsonPath: .status.ready}
    - {name: Problem, type: string, jsonPath: .status.problem}
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          metadata: {type: object, properties: {name: {type: string, pattern: '^[0-9a-f]{64}$'}}}
          spec:
            type: object
            required: [range]
            oneOf: [{required: [node]}, {required: [machine]}]
            properties:
              node: {type: string, minLength: 1, maxLength: 253}
              machine: {type: string, minLength: 1, maxLength: 253}
              range: {type: string, format: cidr, maxLength: 18}
              endpoint: {type: string, maxLength: 64}
          status:
            type: object
            properties:
              ready: {type: boolean}
              problem: {type: string, maxLength: 1024}
---
# A machine's ServiceAccount is named after its range. An ordinary node's token names its node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: podbridge-network}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [network.podbridge.dev], apiVersions: ["*"], resources: [peers], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
  - name: by-an-agent
    expression: request.userInfo.username.startsWith('system:serviceaccount:podbridge-network:')
  variables:
  - name: account
    expression: request.userInfo.username.split(':')[3]
  - name: nodes
    expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
  validations:
  - message: an agent may write only its own Peer
    reason: Forbidden
    expression: >-
      [object, oldObject].all(peer, peer == null || (has(peer.spec.node)
        ? variables.account == 'agent' && peer.spec.node in variables.nodes
        : variables.account.startsWith('range-') && peer.spec.range == variables.account.substring(6).replace('-', '.') + '/24'))
  - message: an agent may not keep a Peer from being deleted
    reason: Forbidden
    expression: object == null || !has(object.metadata.finalizers)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: podbridge-network}
spec: {policyName: podbridge-network, validationActions: [Deny]}
---
# The rights of all agents.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: agent, namespace: podbridge-network}
rules:
- {apiGroups: [network.podbridge.dev], resources: [peers], verbs: [get, list, watch, create, update, delete]}
- {apiGroups: [""], resources: [services], resourceNames: [agent], verbs: [get]}
- {apiGroups: [""], resources: [serviceaccounts], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: agent, namespace: podbridge-network}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: agent}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:serviceaccounts:podbridge-network"}]
---
# What kube-proxy, the enforcement of NetworkPolicies and the forwarding of ports read.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "podbridge:network:agent"}
rules:
- {apiGroups: [""], resources: [services, pods, namespaces, nodes], verbs: [list, watch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies, servicecidrs], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "podbridge:network:agent"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "podbridge:network:agent"}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:serviceaccounts:podbridge-network"}]
---
# The kubelet claims a range for each of its machines, by making a ServiceAccount.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: kubelet, namespace: podbridge-network}
rules:
- {apiGroups: [""], resources: [serviceaccounts], verbs: [list, create, delete]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [kube-root-ca.crt], verbs: [get]}
- {apiGroups: [apps], resources: [daemonsets], resourceNames: [agent], verbs: [get]}
- {apiGroups: [network.podbridge.dev], resources: [peers], verbs: [list, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "kubelet:virtual-1", namespace: podbridge-network}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubelet}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:node:virtual-1"}]
---
# The kubelet's own account renews the machines' tokens, since a node may ask only for those of its pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: tokens, namespace: podbridge-network}
rules:
- {apiGroups: [""], resources: [serviceaccounts/token], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: tokens, namespace: podbridge-network}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tokens}
subjects: [{kind: ServiceAccount, name: podbridge, namespace: kube-system}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: podbridge-network-tokens}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: podbridge-network}}
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [serviceaccounts/token], operations: [CREATE]}
  validations:
  - message: an account may ask only for the token of a machine
    reason: Forbidden
    expression: request.name.startsWith('range-') || !request.userInfo.username.startsWith('system:serviceaccount:')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: podbridge-network-tokens}
spec: {policyName: podbridge-network-tokens, validationActions: [Deny]}
---
# The kubelet checks that the API server still reaches it, once its node has a machine's address.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "podbridge:virtual-1:network-address"}
rules:
- {apiGroups: [""], resources: [nodes/proxy], resourceNames: [virtual-1], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "podbridge:virtual-1:network-address"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "podbridge:virtual-1:network-address"}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:node:virtual-1"}]
---
# The kubelet finds the API server's address and the DNS domain, and checks the pool against the cluster's addresses.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "podbridge:network:kubelet"}
rules:
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], resourceNames: [kubernetes], verbs: [get]}
- {apiGroups: [networking.k8s.io], resources: [servicecidrs], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "podbridge:virtual-1:network"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "podbridge:network:kubelet"}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:node:virtual-1"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "podbridge:network:kubelet", namespace: kube-system}
rules:
- {apiGroups: [""], resources: [configmaps], resourceNames: [coredns], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "podbridge:virtual-1:network", namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "podbridge:network:kubelet"}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:node:virtual-1"}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: agent, namespace: podbridge-network}
---
# The agent of each ordinary node. The kubelet gives its machines the same image and settings.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: podbridge-network}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: podbridge-network}}
  template:
    metadata: {labels: {app.kubernetes.io/name: podbridge-network}}
    spec:
      serviceAccountName: agent
      priorityClassName: system-node-critical
      hostNetwork: true
      tolerations: [{operator: Exists}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - {key: type, operator: NotIn, values: [virtual-kubelet]}
              - {key: kubernetes.io/os, operator: In, values: [linux]}
      containers:
      - name: agent
        image: registry.example.com/podbridge-network:1
        env:
        - {name: POOL, value: 10.208.0.0/14}
        - {name: PORT, value: "51830"}
        - {name: MTU, value: "1420"}
        - {name: API_SERVER, value: ""}
        - {name: CNI_CONFIG_DIR, value: /opt/cni/config}
        - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
        resources: {requests: {cpu: 50m, memory: 64Mi}}
        securityContext: {privileged: true}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts: [{name: xtables-lock, mountPath: /run/xtables.lock}]
      volumes: [{name: xtables-lock, hostPath: {path: /run/xtables.lock, type: FileOrCreate}}]
---
# This Service leads nowhere. Every kubelet watches Services, so it tells them that the network is installed.
apiVersion: v1
kind: Service
metadata: {name: agent, namespace: podbridge-network}
spec: {clusterIP: None}
