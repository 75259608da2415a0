# One virtual node, with a leader and a process that stands by. Apply rbac.yaml first.
# Set the image, --backend and --node, and put the back end's variables in the Secret podbridge.
apiVersion: v1
kind: ConfigMap
metadata: {name: podbridge, namespace: kube-system}
data:
  config.yaml: |
    node:
      cluster: default # Workloads and claims' volumes are named from this, so keep it.
      # clusterDNS: [192.0.2.10]
      # apiServer: api.example.com:6443
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: podbridge, namespace: kube-system}
spec:
  replicas: 2
  selector: {matchLabels: {app.kubernetes.io/name: podbridge}}
  strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  template:
    metadata: {labels: {app.kubernetes.io/name: podbridge}}
    spec:
      serviceAccountName: podbridge
      priorityClassName: system-cluster-critical
      affinity:
        # It can't run on a node that it has yet to start.
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: type, operator: NotIn, values: [virtual-kubelet]}]}]
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector: {matchLabels: {app.kubernetes.io/name: podbridge}}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: kubelet
        image: registry.example.com/podbridge-kubelet:1
        args:
        - --backend=nomad
        - --node=virtual-1
        - --as-node
        - --config=/etc/podbridge/config.yaml
        - --listen=$(POD_IP):10250 # On IPv6: --listen=[$(POD_IP)]:10250
        - --health-listen=:8080
        env: [{name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
        envFrom: [{secretRef: {name: podbridge}}]
        ports:
        - {name: kubelet, containerPort: 10250}
        - {name: health, containerPort: 8080}
        # Nothing is served until the API server and the back end have answered or timed out.
        startupProbe: {httpGet: {path: /healthz, port: health}, periodSeconds: 2, failureThreshold: 60}
        livenessProbe: {httpGet: {path: /healthz, port: health}, timeoutSeconds: 5}
        readinessProbe: {httpGet: {path: /readyz, port: health}, timeoutSeconds: 5}
        resources: {requests: {cpu: 100m, memory: 128Mi}}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts: [{name: config, mountPath: /etc/podbridge}]
      volumes: [{name: config, configMap: {name: podbridge}}]
