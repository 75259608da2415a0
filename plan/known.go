package plan

const containerFields = "Name Image Command Args WorkingDir Ports EnvFrom Env Resources ResizePolicy RestartPolicy " +
	"RestartPolicyRules VolumeMounts VolumeDevices LivenessProbe ReadinessProbe StartupProbe Lifecycle " +
	"TerminationMessagePath TerminationMessagePolicy ImagePullPolicy SecurityContext Stdin StdinOnce TTY"

// knownFields lists, by Go type, the fields of k8s.io/api that this package was written
// for. A type that is not listed is the control plane's business, or is accounted for as
// a whole.
var knownFields = map[string]string{
	"AppArmorProfile":                   "Type LocalhostProfile",
	"CSIVolumeSource":                   "Driver ReadOnly FSType VolumeAttributes NodePublishSecretRef",
	"Capabilities":                      "Add Drop",
	"CinderVolumeSource":                "VolumeID FSType ReadOnly SecretRef",
	"ConfigMapEnvSource":                "LocalObjectReference Optional",
	"ConfigMapKeySelector":              "LocalObjectReference Key Optional",
	"ConfigMapProjection":               "LocalObjectReference Items Optional",
	"ConfigMapVolumeSource":             "LocalObjectReference Items DefaultMode Optional DefaultUser",
	"Container":                         containerFields,
	"ContainerPort":                     "Name HostPort ContainerPort Protocol HostIP",
	"ContainerResizePolicy":             "ResourceName RestartPolicy",
	"ContainerRestartRule":              "Action ExitCodes",
	"ContainerRestartRuleOnExitCodes":   "Operator Values",
	"DownwardAPIProjection":             "Items",
	"DownwardAPIVolumeFile":             "Path FieldRef ResourceFieldRef Mode User",
	"DownwardAPIVolumeSource":           "Items DefaultMode DefaultUser",
	"EmptyDirVolumeSource":              "Medium SizeLimit Mode",
	"EnvFromSource":                     "Prefix ConfigMapRef SecretRef",
	"EnvVar":                            "Name Value ValueFrom",
	"EnvVarSource":                      "FieldRef ResourceFieldRef ConfigMapKeyRef SecretKeyRef FileKeyRef",
	"EphemeralContainer":                "EphemeralContainerCommon TargetContainerName",
	"EphemeralContainerCommon":          containerFields,
	"EphemeralVolumeSource":             "VolumeClaimTemplate",
	"ExecAction":                        "Command",
	"FlexVolumeSource":                  "Driver FSType SecretRef ReadOnly Options",
	"GRPCAction":                        "Port Service Mode",
	"HTTPGetAction":                     "Path Port Host Scheme HTTPHeaders Protocol",
	"HTTPHeader":                        "Name Value",
	"HostAlias":                         "IP Hostnames",
	"HostPathVolumeSource":              "Path Type",
	"KeyToPath":                         "Key Path Mode User",
	"Lifecycle":                         "PostStart PreStop StopSignal",
	"LifecycleHandler":                  "Exec HTTPGet TCPSocket Sleep",
	"LocalObjectReference":              "Name",
	"NFSVolumeSource":                   "Server Path ReadOnly",
	"ObjectFieldSelector":               "APIVersion FieldPath",
	"PersistentVolumeClaimVolumeSource": "ClaimName ReadOnly",
	"PodDNSConfig":                      "Nameservers Searches Options",
	"PodDNSConfigOption":                "Name Value",
	"PodOS":                             "Name",
	"PodReadinessGate":                  "ConditionType",
	"PodSecurityContext": "SELinuxOptions WindowsOptions RunAsUser RunAsGroup RunAsNonRoot SupplementalGroups " +
		"SupplementalGroupsPolicy FSGroup Sysctls FSGroupChangePolicy SeccompProfile AppArmorProfile " +
		"SELinuxChangePolicy",
	"PodSpec": "Volumes InitContainers Containers EphemeralContainers RestartPolicy TerminationGracePeriodSeconds " +
		"ActiveDeadlineSeconds DNSPolicy NodeSelector ServiceAccountName DeprecatedServiceAccount " +
		"AutomountServiceAccountToken NodeName HostNetwork HostPID HostIPC ShareProcessNamespace " +
		"SecurityContext ImagePullSecrets Hostname Subdomain Affinity SchedulerName Tolerations HostAliases " +
		"PriorityClassName Priority DNSConfig ReadinessGates RuntimeClassName EnableServiceLinks " +
		"PreemptionPolicy Overhead TopologySpreadConstraints SetHostnameAsFQDN OS HostUsers SchedulingGates " +
		"ResourceClaims Resources HostnameOverride SchedulingGroup EvictionResponders",
	"Probe": "ProbeHandler InitialDelaySeconds TimeoutSeconds PeriodSeconds SuccessThreshold FailureThreshold " +
		"TerminationGracePeriodSeconds",
	"ProbeHandler":          "Exec HTTPGet TCPSocket GRPC",
	"ProjectedVolumeSource": "Sources DefaultMode DefaultUser",
	"ResourceFieldSelector": "ContainerName Resource Divisor",
	"ResourceRequirements":  "Limits Requests Claims",
	"SELinuxOptions":        "User Role Type Level",
	"SeccompProfile":        "Type LocalhostProfile",
	"SecretEnvSource":       "LocalObjectReference Optional",
	"SecretKeySelector":     "LocalObjectReference Key Optional",
	"SecretProjection":      "LocalObjectReference Items Optional",
	"SecretVolumeSource":    "SecretName Items DefaultMode Optional DefaultUser",
	"SecurityContext": "Capabilities Privileged SELinuxOptions WindowsOptions RunAsUser RunAsGroup RunAsNonRoot " +
		"ReadOnlyRootFilesystem AllowPrivilegeEscalation ProcMount SeccompProfile AppArmorProfile",
	"ServiceAccountTokenProjection": "Audience ExpirationSeconds Path User",
	"SleepAction":                   "Seconds",
	"Sysctl":                        "Name Value",
	"TCPSocketAction":               "Port Host",
	"Volume":                        "Name VolumeSource",
	"VolumeDevice":                  "Name DevicePath",
	"VolumeMount":                   "Name ReadOnly RecursiveReadOnly MountPath SubPath MountPropagation SubPathExpr BindMountOptions",
	"VolumeProjection":              "Secret DownwardAPI ConfigMap ServiceAccountToken ClusterTrustBundle PodCertificate",
	"VolumeSource": "HostPath EmptyDir GCEPersistentDisk AWSElasticBlockStore GitRepo Secret NFS ISCSI Glusterfs " +
		"PersistentVolumeClaim RBD FlexVolume Cinder CephFS Flocker DownwardAPI FC AzureFile ConfigMap " +
		"VsphereVolume Quobyte AzureDisk PhotonPersistentDisk Projected PortworxVolume ScaleIO StorageOS CSI " +
		"Ephemeral Image",
}
