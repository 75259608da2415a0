# StorageClasses whose volumes are made on Docker and Nomad. docs/storage.md explains them. Apply rbac.yaml first.
# For a node that is not called virtual-1, replace that name.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: podbridge}
provisioner: volumes.podbridge.dev
reclaimPolicy: Delete
volumeBindingMode: WaitForFirstConsumer
allowedTopologies: [{matchLabelExpressions: [{key: volumes.podbridge.dev/provisions, values: ["true"]}]}]
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: podbridge-retain}
provisioner: volumes.podbridge.dev
reclaimPolicy: Retain
volumeBindingMode: WaitForFirstConsumer
allowedTopologies: [{matchLabelExpressions: [{key: volumes.podbridge.dev/provisions, values: ["true"]}]}]
---
# RBAC can't keep a node to its own PersistentVolumes. With any other it could reach a machine's files, or a Secret.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: podbridge-storage}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumes], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
  - name: by-a-node
    expression: request.userInfo.username.startsWith('system:node:')
  validations:
  - message: a node may write only the PersistentVolumes that it provisions
    reason: Forbidden
    expression: >-
      [object, oldObject].all(volume, volume == null ||
        volume.spec.?csi.?driver.orValue('') == 'volumes.podbridge.dev' &&
        'system:node:' + volume.spec.csi.?volumeAttributes.?node.orValue('') == request.userInfo.username &&
        !has(volume.spec.csi.nodePublishSecretRef) && !has(volume.spec.csi.nodeStageSecretRef) && !has(volume.spec.csi.nodeExpandSecretRef))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: podbridge-storage}
spec: {policyName: podbridge-storage, validationActions: [Deny]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "podbridge:storage"}
rules:
- {apiGroups: [""], resources: [persistentvolumes], verbs: [create, get, list, watch, patch, delete]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "podbridge:virtual-1:storage"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "podbridge:storage"}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:node:virtual-1"}]
