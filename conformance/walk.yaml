# The values that the field walk tries. A leaf of v1.PodSpec that this file does not name fails this package's tests.
#
# A scene starts from the bare pod, sets "also" (paths from spec), and puts "base" at each path in "at". That is the
# pod before. Each entry of "try", and each value in "each", then changes one field below "at", for the pod after.
# "along" (paths from spec) is what must change with it for the pod to stay valid.
# "via" lists the fields through which the change takes effect: where one of them is left out, so is the change.
# $C stands for a container of each kind in turn; with "sidecar", the init container is made one.

exempt:
  - reason: The scheduler has acted on it before the pod reaches a node.
    fields: [affinity, nodeName, nodeSelector, overhead, preemptionPolicy, priority, priorityClassName, schedulerName,
      schedulingGates, schedulingGroup, tolerations, topologySpreadConstraints, workloadRef]
  - reason: The control plane acts on it. A node sees only the result, such as a token volume, a claim or a deletion.
    fields: [automountServiceAccountToken, evictionResponders, volumes.ephemeral.volumeClaimTemplate]
  - reason: It shapes the pod's status, not what runs. Package status applies it on every back end.
    fields: [readinessGates]
  - reason: The API server admits no value but the default.
    fields:
      - $C.env.valueFrom.fieldRef.apiVersion
      - $C.livenessProbe.successThreshold
      - $C.readinessProbe.terminationGracePeriodSeconds
      - $C.startupProbe.successThreshold
      - resources.claims
      - volumes.downwardAPI.items.fieldRef.apiVersion
      - volumes.projected.sources.downwardAPI.items.fieldRef.apiVersion

# The most leaves that the exempt fields hold in any known version, so that a new one below them is noticed too.
exemptLeaves: 127

scenes:
  # The pod.
  - at: [""]
    try:
      activeDeadlineSeconds: 600
      enableServiceLinks: false
      hostIPC: true
      hostNetwork: true
      hostPID: true
      hostUsers: false
      hostname: web-0
      hostnameOverride: web.example.com
      runtimeClassName: sandboxed
      terminationGracePeriodSeconds: 90
    each:
      restartPolicy: [OnFailure, Never]
      dnsPolicy: [Default]
      os.name: [windows]
  - at: [""]
    also: {os.name: windows}
    each: {os.name: [linux]}
  - at: [""]
    also: {restartPolicy: Never}
    each: {restartPolicy: [Always]}
  - at: [""]
    also: {dnsPolicy: Default, dnsConfig: {nameservers: [192.0.2.53]}}
    each: {dnsPolicy: [ClusterFirst]}
  - at: [""]
    also: {dnsConfig: {nameservers: [192.0.2.53]}}
    via: [dnsConfig]
    each: {dnsPolicy: [None]}
  - at: [""]
    also: {hostNetwork: true}
    via: [hostNetwork]
    each: {dnsPolicy: [ClusterFirstWithHostNet]}
  - at: [""]
    also: {hostname: web-0}
    try: {subdomain: web}
  - at: [""]
    also: {hostname: web-0, subdomain: web}
    via: [hostname]
    try: {setHostnameAsFQDN: true}
  - at: [""]
    also: {"containers[1]": {name: other, image: "example.com/other:1"}}
    try: {shareProcessNamespace: true}
  - at: [""]
    also:
      volumes: [{name: kube-api-access-walk, projected: {sources: [{serviceAccountToken: {path: token}}]}}]
      "containers[0].volumeMounts": [{name: kube-api-access-walk, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}]
    via: ["volumes[0]", "containers[0].volumeMounts[0]"]
    try: {serviceAccountName: robot, serviceAccount: robot}
  - at: [dnsConfig]
    base: {nameservers: [192.0.2.53], options: [{name: timeout, value: "1"}]}
    also: {dnsPolicy: None}
    via: [dnsPolicy]
    try: {nameservers: [192.0.2.54], searches: [corp.example], "options[0].name": attempts, "options[0].value": "3"}
  - at: ["hostAliases[0]"]
    base: {ip: 192.0.2.7, hostnames: [db]}
    try: {ip: 192.0.2.8, hostnames: [db, cache]}
  - at: ["imagePullSecrets[0]"]
    base: {name: pull-one}
    via: ["containers[0].image"]
    try: {name: pull-two}
  - at: ["resourceClaims[0]"]
    base: {name: gpu, resourceClaimName: one}
    try: {name: fpga, resourceClaimName: two}
  - at: ["resourceClaims[0]"]
    base: {name: gpu, resourceClaimTemplateName: one}
    try: {resourceClaimTemplateName: two}

  # Resources. Requests are pinned while limits change, or defaulting would pass a limit off as a request.
  - at: [resources, $C.resources]
    base: {requests: {cpu: "1", memory: 2Gi}}
    try: {"requests[cpu]": "4", "requests[memory]": 8Gi}
  - at: [resources, $C.resources]
    base: {requests: {cpu: "1", memory: 2Gi}, limits: {cpu: "2", memory: 4Gi}}
    try: {"limits[cpu]": "4", "limits[memory]": 8Gi, "limits[hugepages-2Mi]": 64Mi}
  - at: [$C.resources]
    try: {"requests[ephemeral-storage]": 50Gi, "limits[nvidia.com/gpu]": "1", "limits[example.com/device]": "1"}
  - at: [$C.resources]
    base: {requests: {ephemeral-storage: 1Gi}}
    try: {"limits[ephemeral-storage]": 50Gi}
  - at: ["$C.resources.claims[0]"]
    base: {name: gpu}
    also: {resourceClaims: [{name: gpu, resourceClaimName: one}, {name: fpga, resourceClaimName: two}]}
    via: [resourceClaims]
    try: {name: fpga, request: large}

  # Security.
  - at: [securityContext, $C.securityContext]
    try:
      runAsUser: 1000
      runAsNonRoot: true
      seLinuxOptions.level: "s0:c123,c456"
      seLinuxOptions.role: object_r
      seLinuxOptions.type: container_init_t
      seLinuxOptions.user: system_u
      windowsOptions.gmsaCredentialSpec: "{}"
      windowsOptions.gmsaCredentialSpecName: account
      windowsOptions.runAsUserName: ContainerUser
  - at: [securityContext, $C.securityContext]
    also: {hostNetwork: true, securityContext.windowsOptions.runAsUserName: ContainerUser}
    along: {securityContext.windowsOptions.hostProcess: true}
    try: {windowsOptions.hostProcess: true}
  - at: [securityContext, $C.securityContext]
    base: {runAsUser: 1000}
    try: {runAsGroup: 3000}
  - at: &profiles [securityContext.seccompProfile, securityContext.appArmorProfile,
      $C.securityContext.seccompProfile, $C.securityContext.appArmorProfile]
    base: {type: Unconfined}
    each: {type: [RuntimeDefault]}
  - at: *profiles
    base: {type: RuntimeDefault}
    each: {type: [Unconfined]}
  - at: *profiles
    base: {type: Localhost, localhostProfile: one}
    try: {localhostProfile: two}
  - at: [securityContext]
    try: {supplementalGroups: [4000], supplementalGroupsPolicy: Strict}
  - at: [securityContext]
    also: &claimed
      volumes: [{name: data, persistentVolumeClaim: {claimName: one}}]
      containers[0].volumeMounts: [{name: data, mountPath: /data}]
    try: {fsGroup: 2000}
  - at: [securityContext]
    base: {fsGroup: 2000, seLinuxOptions: {level: "s0:c123,c456"}}
    also: *claimed
    try: {fsGroupChangePolicy: OnRootMismatch, seLinuxChangePolicy: Recursive}
  - at: ["securityContext.sysctls[0]"]
    base: {name: net.ipv4.tcp_keepalive_time, value: "60"}
    try: {name: net.ipv4.tcp_fin_timeout, value: "30"}
  - at: [$C.securityContext]
    try:
      allowPrivilegeEscalation: false
      capabilities.add: [NET_ADMIN]
      capabilities.drop: [ALL]
      privileged: true
      readOnlyRootFilesystem: true
  - at: [$C.securityContext]
    also: {hostUsers: false}
    try: {procMount: Unmasked}

  # Containers.
  - at: [$C]
    try:
      args: [--verbose]
      command: [/app]
      image: example.com/app:2
      name: renamed
      stdin: true
      terminationMessagePath: /tmp/last-words
      terminationMessagePolicy: FallbackToLogsOnError
      workingDir: /srv
  - at: [$C]
    via: [$C.image]
    each: {imagePullPolicy: [Always, Never]}
  - at: [$C]
    base: {imagePullPolicy: Always}
    via: [$C.image]
    each: {imagePullPolicy: [IfNotPresent]}
  - at: [$C]
    base: {stdin: true}
    try: {stdinOnce: true, tty: true}
  - at: [$C]
    also: {restartPolicy: OnFailure}
    via: [restartPolicy]
    each: {restartPolicy: [Always, Never]}
  - at: ["$C.restartPolicyRules[0]"]
    base: {action: Restart, exitCodes: {operator: In, values: [42]}}
    also: {$C.restartPolicy: Never, restartPolicy: Never}
    via: [$C.restartPolicy]
    try: {action: RestartAllContainers, exitCodes.operator: NotIn, exitCodes.values: [43]}
  - at: ["$C.resizePolicy[0]"]
    base: {resourceName: cpu, restartPolicy: NotRequired}
    sidecar: true
    try: {restartPolicy: RestartContainer}
  - at: ["$C.resizePolicy[0]"]
    base: {resourceName: cpu, restartPolicy: RestartContainer}
    sidecar: true
    try: {resourceName: memory}
  - at: [ephemeralContainers]
    base: [{name: debug, image: "example.com/debug:1"}]
    try: {"[0].targetContainerName": app}

  # Ports. Without a hostPort or a probe, a port is only a note to the reader.
  - at: ["$C.ports[0]"]
    base: {containerPort: 80, hostPort: 8080}
    via: ["$C.ports[0].hostPort"]
    try: {containerPort: 81, hostIP: 192.0.2.1}
    each: {protocol: [UDP, SCTP]}
  - at: ["$C.ports[0]"]
    base: {containerPort: 80}
    try: {hostPort: 8080}
  - at: ["$C.ports[0]"]
    base: {containerPort: 80, name: other}
    sidecar: true
    also: {"$C.ports[1]": {containerPort: 81, name: http}, $C.livenessProbe: {tcpSocket: {port: http}}}
    along: {"$C.ports[1].name": other}
    via: [$C.livenessProbe]
    try: {name: http}

  # The environment.
  - at: ["$C.env[0]"]
    base: {name: A, value: one}
    try: {name: B, value: two}
  - at: ["$C.env[0]"]
    base: {name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
    each: {valueFrom.fieldRef.fieldPath: [metadata.namespace, status.hostIP, status.podIP, status.podIPs]}
  - at: ["$C.env[0].valueFrom.resourceFieldRef"]
    base: {resource: limits.memory}
    also:
      $C.env[0].name: A
      $C.resources.limits: {cpu: "1", memory: 2Gi}
      containers[1]: &sized {name: other, image: "example.com/other:1", resources: {limits: {cpu: "2", memory: 4Gi}}}
    try: {containerName: other, divisor: 1Mi, resource: limits.cpu}
  - at: &keyRefs ["$C.env[0].valueFrom.configMapKeyRef", "$C.env[0].valueFrom.secretKeyRef"]
    base: {name: one, key: a}
    also: &named {"$C.env[0].name": A}
    try: {name: two, key: b}
  - at: *keyRefs
    base: {name: absent, key: a}
    also: *named
    try: {optional: true}
  - at: ["$C.env[0].valueFrom.fileKeyRef"]
    base: {volumeName: data, path: one.env, key: A}
    also: {"$C.env[0].name": A, volumes: [{name: data, emptyDir: {}}, {name: more, emptyDir: {}}]}
    try: {volumeName: more, path: two.env, key: B, optional: true}
  - at: ["$C.envFrom[0]"]
    base: {configMapRef: {name: one}}
    try: {prefix: CFG_}
  - at: &envFrom ["$C.envFrom[0].configMapRef", "$C.envFrom[0].secretRef"]
    base: {name: one}
    try: {name: two}
  - at: *envFrom
    base: {name: absent}
    try: {optional: true}

  # Probes and hooks.
  - at: [$C.livenessProbe, $C.readinessProbe, $C.startupProbe]
    base: &tcp {tcpSocket: {port: 8080}}
    sidecar: true
    try: &timing {initialDelaySeconds: 15, timeoutSeconds: 5, periodSeconds: 20, failureThreshold: 6}
  - at: [$C.livenessProbe, $C.readinessProbe, $C.startupProbe]
    base: &exec {exec: {command: [check]}}
    sidecar: true
    try: *timing
  - at: [$C.readinessProbe]
    base: *exec
    sidecar: true
    try: {successThreshold: 2}
  - at: [$C.readinessProbe]
    base: *tcp
    sidecar: true
    try: {successThreshold: 2}
  - at: [$C.livenessProbe, $C.startupProbe]
    base: *exec
    sidecar: true
    try: {terminationGracePeriodSeconds: 5}
  - at: [$C.livenessProbe, $C.readinessProbe, $C.startupProbe]
    base: {grpc: {port: 9000}}
    sidecar: true
    try: {grpc.port: 9001, grpc.service: health, grpc.mode: TLS}
  - at: &handlers [$C.livenessProbe, $C.readinessProbe, $C.startupProbe, $C.lifecycle.postStart, $C.lifecycle.preStop]
    base: *exec
    sidecar: true
    try: {exec.command: [check, --deep]}
  - at: *handlers
    base: *tcp
    sidecar: true
    try: {tcpSocket.port: 8081, tcpSocket.host: 192.0.2.7}
  - at: *handlers
    base: {httpGet: {port: 8080}}
    sidecar: true
    try: {httpGet.port: 8081, httpGet.path: /healthz, httpGet.host: 192.0.2.7, httpGet.scheme: HTTPS, httpGet.protocol: HTTP2}
  - at: *handlers
    base: {httpGet: {port: 8080, httpHeaders: [{name: X-One, value: one}]}}
    sidecar: true
    try: {"httpGet.httpHeaders[0].name": X-Two, "httpGet.httpHeaders[0].value": two}
  - at: [$C.lifecycle.postStart, $C.lifecycle.preStop]
    base: {sleep: {seconds: 5}}
    sidecar: true
    try: {sleep.seconds: 10}
  - at: [$C.lifecycle]
    also: {os.name: linux}
    sidecar: true
    try: {stopSignal: SIGUSR1}

  # Mounts.
  - at: ["$C.volumeMounts[0]"]
    base: &mount {name: data, mountPath: /data}
    also: {volumes: [{name: data, emptyDir: {}}]}
    via: &volume ["volumes[0]"]
    try:
      bindMountOptions: [noexec]
      mountPath: /elsewhere
      mountPropagation: HostToContainer
      readOnly: true
  - at: ["$C.volumeMounts[0]"]
    base: {name: data, mountPath: /data, subPath: one}
    also: &shared
      volumes: [{name: data, emptyDir: {}}]
      $C.env: [{name: DIR, value: two}]
      $C.volumeMounts[1]: {name: data, mountPath: /same, subPath: one}
    via: *volume
    try: {subPath: two}
  - at: ["$C.volumeMounts[0]"]
    base: {name: data, mountPath: /data, subPathExpr: one}
    also: *shared
    via: *volume
    try: {subPathExpr: $(DIR)}
  - at: ["$C.volumeMounts[0]"]
    base: {name: data, mountPath: /data, readOnly: true}
    also: {volumes: [{name: data, hostPath: {path: /srv}}]}
    via: *volume
    try: {recursiveReadOnly: Enabled, mountPropagation: HostToContainer}
  - at: ["$C.volumeMounts[0]"]
    base: *mount
    also: {volumes: [{name: data, cinder: {volumeID: 11111111-1111-4111-8111-111111111111}}]}
    via: *volume
    try: {mountPath: /elsewhere}
  - at: ["$C.volumeMounts[0]"]
    base: *mount
    also: {volumes: &two [{name: data, configMap: {name: one}}, {name: more, configMap: {name: two}}]}
    via: ["volumes[1]"]
    try: {name: more}
  - at: ["$C.volumeMounts[0]"]
    base: *mount
    also: {volumes: [{name: data, emptyDir: {}}, {name: more, emptyDir: {}}], "$C.volumeMounts[1]": {name: data, mountPath: /same}}
    via: [volumes]
    try: {name: more}
  - at: [volumes]
    base: *two
    also: &mounted {"containers[0].volumeMounts": [*mount]}
    along: {"volumes[0].name": more}
    via: [volumes, "containers[0].volumeMounts"]
    try: {"[1].name": data}
  - at: ["$C.volumeDevices[0]"]
    base: {name: data, devicePath: /dev/data}
    also:
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: one}}
        - {name: more, persistentVolumeClaim: {claimName: two}}
    via: [volumes]
    try: {name: more, devicePath: /dev/other}

  # Volumes of files. Every scene at volumes[0] gets that volume named and mounted.
  - at: ["volumes[0].configMap", "volumes[0].projected.sources[0].configMap", "volumes[0].projected.sources[0].secret"]
    base: {name: one, items: [{key: a, path: x}]}
    try: {name: two, "items[0].key": b, "items[0].path": z, "items[0].mode": 0400, "items[0].user": 1000}
  - at: ["volumes[0].configMap", "volumes[0].projected.sources[0].configMap", "volumes[0].projected.sources[0].secret"]
    base: {name: absent}
    try: {optional: true}
  - at: ["volumes[0].secret"]
    base: {secretName: one, items: [{key: a, path: x}]}
    try: {secretName: two, "items[0].key": b, "items[0].path": z, "items[0].mode": 0400, "items[0].user": 1000,
      defaultMode: 0755, defaultUser: 1000}
  - at: ["volumes[0].secret"]
    base: {secretName: absent}
    try: {optional: true}
  - at: ["volumes[0].configMap"]
    base: {name: one}
    try: &defaults {defaultMode: 0755, defaultUser: 1000}
  - at: ["volumes[0].projected"]
    base: {sources: [{configMap: {name: one}}]}
    try: *defaults
  - at: ["volumes[0].downwardAPI"]
    base: {items: [&podName {path: x, fieldRef: {fieldPath: metadata.name}}]}
    try: *defaults
  - at: &downward ["volumes[0].downwardAPI.items[0]", "volumes[0].projected.sources[0].downwardAPI.items[0]"]
    base: *podName
    try: {path: z, mode: 0400, user: 1000, fieldRef.fieldPath: metadata.namespace}
  - at: *downward
    base: {path: x, resourceFieldRef: {containerName: app, resource: limits.memory}}
    also: {"containers[1]": *sized}
    try: {resourceFieldRef.containerName: other, resourceFieldRef.divisor: 1Mi, resourceFieldRef.resource: limits.cpu}
  - at: ["volumes[0].projected.sources[0].serviceAccountToken"]
    base: {path: token}
    try: {path: other, audience: vault, expirationSeconds: 7200, user: 1000}
  - at: ["volumes[0].projected.sources[0].clusterTrustBundle"]
    base: {name: one, path: ca.pem}
    try: {name: two, path: other.pem, optional: true, user: 1000}
  - at: ["volumes[0].projected.sources[0].clusterTrustBundle"]
    base: {signerName: example.com/one, path: ca.pem, labelSelector: {matchExpressions: [{key: a, operator: In, values: [x]}]}}
    try: {signerName: example.com/two, "labelSelector.matchLabels[tier]": web, "labelSelector.matchExpressions[0].key": b,
      "labelSelector.matchExpressions[0].operator": NotIn, "labelSelector.matchExpressions[0].values": [z]}
  - at: ["volumes[0].projected.sources[0].podCertificate"]
    base: {signerName: example.com/one, keyType: ED25519, credentialBundlePath: bundle.pem}
    try: {signerName: example.com/two, keyType: RSA4096, maxExpirationSeconds: 7200, credentialBundlePath: other.pem,
      keyPath: key.pem, certificateChainPath: chain.pem, "userAnnotations[example.com/use]": client, user: 1000}

  # Other volumes.
  - at: ["volumes[0].emptyDir"]
    base: {}
    try: {medium: Memory, sizeLimit: 2Gi, mode: 0700}
  - at: ["volumes[0].hostPath"]
    base: {path: /srv}
    try: {path: /var/log, type: Directory}
  - at: ["volumes[0].nfs"]
    base: {server: one.example.com, path: /one}
    try: {server: two.example.com, path: /two, readOnly: true}
  - at: ["volumes[0].persistentVolumeClaim"]
    base: {claimName: one}
    try: {claimName: two, readOnly: true}
  - at: ["volumes[0].image"]
    base: {reference: "example.com/data:1"}
    try: {reference: "example.com/data:2", pullPolicy: Always}
  - at: ["volumes[0].csi"]
    base: {driver: one.example.com}
    try: {driver: two.example.com, readOnly: true, fsType: xfs, "volumeAttributes[size]": large, nodePublishSecretRef.name: one}
  - at: ["volumes[0].flexVolume"]
    base: {driver: example.com/one}
    try: {driver: example.com/two, fsType: xfs, readOnly: true, "options[size]": large, secretRef.name: one}
  - at: ["volumes[0].cinder"]
    base: {volumeID: 11111111-1111-4111-8111-111111111111}
    try: {volumeID: 22222222-2222-4222-8222-222222222222, fsType: xfs, readOnly: true, secretRef.name: one}
  - at: ["volumes[0]"]
    try: {ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 20Gi}}}}}}
  - at: [""]
    along: {"volumes[0].name": data, "containers[0].volumeMounts": [*mount]}
    try: {"volumes[0].emptyDir": {}}

  # The in-tree storage drivers.
  - at: ["volumes[0].awsElasticBlockStore"]
    base: {volumeID: vol-1}
    try: {volumeID: vol-2, fsType: xfs, partition: 1, readOnly: true}
  - at: ["volumes[0].azureDisk"]
    base: {diskName: one, diskURI: "https://example.com/one.vhd"}
    try: {diskName: two, diskURI: "https://example.com/two.vhd", cachingMode: None, fsType: xfs, readOnly: true, kind: Dedicated}
  - at: ["volumes[0].azureFile"]
    base: {secretName: one, shareName: one}
    try: {secretName: two, shareName: two, readOnly: true}
  - at: ["volumes[0].cephfs"]
    base: {monitors: ["192.0.2.7:6789"]}
    try: {monitors: ["192.0.2.8:6789"], path: /two, user: robot, secretFile: /etc/key, secretRef.name: one, readOnly: true}
  - at: ["volumes[0].fc"]
    base: {targetWWNs: [500a0982991b8dc5], lun: 1}
    try: {targetWWNs: [500a0982991b8dc6], lun: 2, fsType: xfs, readOnly: true}
  - at: ["volumes[0].fc"]
    base: {wwids: [one]}
    try: {wwids: [two]}
  - at: ["volumes[0].flocker"]
    base: {datasetName: one}
    try: {datasetName: two}
  - at: ["volumes[0].flocker"]
    base: {datasetUUID: one}
    try: {datasetUUID: two}
  - at: ["volumes[0].gcePersistentDisk"]
    base: {pdName: one}
    try: {pdName: two, fsType: xfs, partition: 1, readOnly: true}
  - at: ["volumes[0].gitRepo"]
    base: {repository: "https://example.com/one.git"}
    try: {repository: "https://example.com/two.git", revision: v2, directory: src}
  - at: ["volumes[0].glusterfs"]
    base: {endpoints: one, path: one}
    try: {endpoints: two, path: two, readOnly: true}
  - at: ["volumes[0].iscsi"]
    base: {targetPortal: "192.0.2.7:3260", iqn: "iqn.2001-04.com.example:one", lun: 1, secretRef: {name: one}}
    try: {targetPortal: "192.0.2.8:3260", iqn: "iqn.2001-04.com.example:two", lun: 2, iscsiInterface: other, fsType: xfs,
      readOnly: true, portals: ["192.0.2.9:3260"], chapAuthDiscovery: true, chapAuthSession: true, secretRef.name: two,
      initiatorName: "iqn.2001-04.com.example:me"}
  - at: ["volumes[0].photonPersistentDisk"]
    base: {pdID: one}
    try: {pdID: two, fsType: xfs}
  - at: ["volumes[0].portworxVolume"]
    base: {volumeID: one}
    try: {volumeID: two, fsType: xfs, readOnly: true}
  - at: ["volumes[0].quobyte"]
    base: {registry: "192.0.2.7:7861", volume: one}
    try: {registry: "192.0.2.8:7861", volume: two, readOnly: true, user: robot, group: robots, tenant: shop}
  - at: ["volumes[0].rbd"]
    base: {monitors: ["192.0.2.7:6789"], image: one}
    try: {monitors: ["192.0.2.8:6789"], image: two, fsType: xfs, pool: fast, user: robot, keyring: /etc/key,
      secretRef.name: one, readOnly: true}
  - at: ["volumes[0].scaleIO"]
    base: {gateway: "https://one.example.com", system: one, volumeName: one, secretRef: {name: one}}
    try: {gateway: "https://two.example.com", system: two, volumeName: two, secretRef.name: two, sslEnabled: true,
      protectionDomain: east, storagePool: fast, storageMode: ThickProvisioned, fsType: ext4, readOnly: true}
  - at: ["volumes[0].storageos"]
    base: {volumeName: one}
    try: {volumeName: two, volumeNamespace: shop, fsType: xfs, readOnly: true, secretRef.name: one}
  - at: ["volumes[0].vsphereVolume"]
    base: {volumePath: one.vmdk}
    try: {volumePath: two.vmdk, fsType: xfs, storagePolicyName: gold, storagePolicyID: "7"}
