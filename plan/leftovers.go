package plan

import "github.com/podbridge/podbridge"

// What is reported for each part that an adapter leaves over. A part is refused if the
// process would get other argv, env, files or confinement without it, or if a hook or
// the truth of its readiness would be lost.

func refusal(message string) *leftover {
	return &leftover{severity: podbridge.Refused, code: podbridge.CodeUnsupported, message: message}
}

func loss(message string) *leftover {
	return &leftover{severity: podbridge.Dropped, code: podbridge.CodeUnsupported, message: message}
}

func ignored(message string) *leftover {
	return &leftover{severity: podbridge.Dropped, code: podbridge.CodeIgnored, message: message}
}

func unconfigured(message string) *leftover {
	return &leftover{severity: podbridge.Dropped, code: podbridge.CodeNotConfigured, message: message}
}

func difference(message string) *leftover {
	return &leftover{severity: podbridge.Approximated, code: podbridge.CodeDiffers, message: message}
}

func missingReference(problem, outlook string) *leftover {
	return &leftover{severity: podbridge.Refused, code: podbridge.CodeMissingReference, message: problem, outlook: outlook}
}

func notRenewed(message string) *leftover {
	return &leftover{severity: podbridge.Approximated, code: podbridge.CodeNotRenewed, message: message}
}

const removeOrMove = " Remove it, or run the pod on a real node."

// The pod.
var (
	leftRestartPolicy  = loss("The back end's own rules decide whether a container restarts, not this policy.")
	leftGracePeriod    = loss("The back end's own delay between the stop signal and the kill applies, not this one.")
	leftActiveDeadline = difference("The back end has no deadline. The virtual kubelet enforces it, and so only while that runs.")
	leftEphemeral      = loss("Ephemeral containers don't run. Put the tools in one of the pod's own containers, or debug a copy of the pod on a real node.")
	leftResourceClaim  = refusal("Dynamically allocated devices can't be attached." + removeOrMove)
	leftOS             = refusal("The back end runs Linux containers only. Run the pod on a real node.")
	leftRuntimeClass   = refusal("The back end's own runtime would run the pod, not this class's." + removeOrMove)
	leftUnknown        = &leftover{severity: podbridge.Refused, code: podbridge.CodeUnknownField, message: "This field is newer than the node's podbridge library, which can't tell what it asks for. Remove it, or upgrade the node."}
)

// Names and the network.
var (
	leftHostname    = loss("The back end chooses the host name. Read the pod's name from the downward API instead.")
	leftDomain      = loss("The pod's full name is not written to its /etc/hosts, so \"hostname -f\" does not show this domain.")
	leftHostAliases = refusal("The entries would be missing from /etc/hosts. Put the names in DNS, or run the pod on a real node.")
	leftClusterDNS  = loss("The back end's own resolver settings apply, so Service names don't resolve. Use addresses or outside names.")
	leftDNSConfig   = refusal("The back end's own resolver settings would apply, not these." + removeOrMove)
	leftDNSInherit  = difference("These settings replace the back end's own, where a kubelet adds them to its node's. List all that the pod needs.")
	leftDNSOption   = refusal("This option is not plain ASCII on one line, so it would be left out. Give each option an entry of its own.")
	leftDNSOverflow = ignored("A resolver takes 3 name servers, and 32 search domains of 2048 characters in all, the cluster's first. The rest are left out, as on a kubelet.")
	leftBandwidth   = loss("The pod's traffic is not limited to this rate.")
	leftHostNetwork = refusal("The pod can't share the node's network." + removeOrMove)
	leftHostPort    = loss("The port is not published on the node. Reach it at the pod's IP.")
	leftHostIP      = refusal("The port would be published on all of the node's addresses, not this one alone." + removeOrMove)
)

// What the node lacks. No adapter can make up for these.
var (
	leftNoClusterDNS = unconfigured("The node has no cluster DNS address, so the back end's resolver applies and Service names don't resolve. Use addresses or outside names. Where the back end takes resolver settings, the operator can set clusterDNS.")
	leftNoAPIServer  = unconfigured("KUBERNETES_SERVICE_HOST and its like are not set, since neither the Service default/kubernetes nor an API server address was given. The operator can set apiServer.")
	leftUnlinked     = &leftover{severity: podbridge.Refused, code: podbridge.CodeNotConfigured, message: "This needs the API server's address, which was not given, so the reference would stay as it is written. The operator can set apiServer."}
	leftNoToken      = unconfigured("The node was given no service-account token, so none is mounted and pods can't authenticate to the API server.")
)

// Confinement.
var (
	leftHostPID         = refusal("The pod would not see the node's processes." + removeOrMove)
	leftHostIPC         = refusal("The pod would not share the node's IPC namespace." + removeOrMove)
	leftSharedProcesses = refusal("The containers would not see each other's processes." + removeOrMove)
	leftUserNamespace   = refusal("The pod would not get a user namespace of its own." + removeOrMove)
	leftSysctls         = refusal("The kernel settings would keep the back end's values. Remove them, or run the pod on a real node.")
	leftGroups          = refusal("The processes would not be in these groups. Remove them, or run the pod on a real node.")
	leftVolumesGroup    = refusal("The processes would not be in the group that this claim's PersistentVolume names, so they might be locked out of it. Use another volume, or run the pod on a real node.")
	leftStrictGroups    = refusal("The processes would also be in the groups that the image gives their user." + removeOrMove)
	leftFSGroup         = refusal("The processes would not be in this group, and no volume would be given to it, so they might be locked out of their volumes." + removeOrMove)
	leftHarmlessFSGroup = loss("The volumes don't belong to this group, and the processes are not in it. The volumes' modes let them in anyway.")
	leftRelabelPolicy   = ignored("The back end decides how volumes get their owners and labels.")
	leftUser            = refusal("The process would run as the image's user, not this one. Set the user in the image, or run the pod on a real node.")
	leftGroup           = refusal("The process would run with the image's group, not this one. Set the group in the image, or run the pod on a real node.")
	leftNonRoot         = refusal("Nothing would check that the image's user is not root. Set a runAsUser where the back end takes one, or have this waived if the image's user is not root.")
	leftNonRootUser     = refusal("Without its runAsUser, nothing would keep the process from running as root. Have this waived too if the image's user is not root.")
	leftPrivileged      = refusal("The container would not be privileged." + removeOrMove)
	leftReadOnlyRoot    = refusal("The root file system would be writable." + removeOrMove)
	leftNoNewPrivileges = refusal("The process could gain privileges through setuid programs." + removeOrMove)
	leftAddCapabilities = refusal("The process would lack these capabilities. Remove them, or run the pod on a real node.")
	leftDropCapability  = refusal("The process would keep these capabilities. Remove them, or run the pod on a real node.")
	leftPrefixedAdd     = ignored("The capability is not granted, as on a kubelet with containerd, which puts a second CAP_ before the name. Write the name without CAP_.")
	leftPrefixedDrop    = difference("The capability is dropped, but a kubelet with containerd puts a second CAP_ before the name, and so keeps it. Write the name without CAP_.")
	leftProfile         = refusal("The back end's own profile would confine the process, not this one." + removeOrMove)
	leftRuntimeDefault  = refusal("It is not known that the back end applies any such profile." + removeOrMove)
	leftUnconfined      = loss("The back end's own profile may confine the process.")
	leftSELinux         = refusal("The process would not get this SELinux label." + removeOrMove)
	leftProcMount       = refusal("Parts of /proc would stay masked." + removeOrMove)
	leftWindowsOptions  = ignored("Windows options have no effect on a Linux container.")
)

// Containers.
var (
	leftContainer         = refusal("This container would not run. Run the pod on a real node.")
	leftInitContainer     = refusal("This init container would not run before the others." + removeOrMove)
	leftSidecar           = refusal("This sidecar would not run beside the other containers. Make it an ordinary container, or run the pod on a real node.")
	leftRestartRules      = loss("The exit code does not decide whether the container restarts; its restart policy alone does.")
	leftRestartAll        = difference("Only this container restarts, not all of the pod's.")
	leftImage             = refusal("The back end would not run this image. Run the pod on a real node.")
	leftImageFactsMissing = missingReference("The back end needs to know the image's user or entrypoint.", "The pod can start once the node has read them from the registry.")
	leftImageFactsAssumed = &leftover{severity: podbridge.Approximated, code: podbridge.CodeAssumed, message: "The image was not looked up, so it is assumed to have a numeric user that is not root, and no entrypoint. The node checks that before the pod starts."}
	leftTarget            = refusal("The container would not see its target's processes." + removeOrMove)
	leftPullPolicy        = loss("The back end decides when it pulls the image. Name the image by digest to be sure of its content.")
	leftCredential        = loss("These credentials are not offered to the registry, so the pull may fail.")
	leftCommand           = refusal("The image's ENTRYPOINT would run, not this command. Build it into the image, or run the pod on a real node.")
	leftArgs              = refusal("The process would not get these arguments. Build them into the image, or run the pod on a real node.")
	leftWorkingDir        = refusal("The process would start in the image's directory, not this one." + removeOrMove)
	leftEnv               = refusal("The process would lack this part of its env." + removeOrMove)
	leftEnvReadOnce       = notRenewed("The container's env keeps the values that its ConfigMaps and Secrets had when the pod was created. A kubelet reads them each time that the container starts. Re-create the pod to see changes.")
	leftLinks             = loss("The variables that give Services' addresses are not set.")
	leftPodIP             = refusal("The pod's IP is not known before the pod starts, and the back end can't fill it in here. Have the process look it up.")
	leftNodeIP            = &leftover{severity: podbridge.Refused, code: podbridge.CodeNotConfigured, message: "The node's IP was not given, and the back end can't fill it in here. The operator can set the node's ip."}
	leftStdin             = loss("The process's stdin is not kept open, so it reads an end of file.")
	leftStdinOnce         = loss("The process's stdin is not closed when the first client detaches.")
	leftTTY               = loss("The process gets no terminal.")
	leftStopSignal        = loss("The image's or the back end's stop signal is sent, not this one.")
	leftMessagePath       = loss("The termination message file is not read, so the container's status has no message from it. See the logs.")
	leftMessagePolicy     = loss("The end of the log does not become a failed container's message. See the logs.")
	leftResizePolicy      = ignored("A running container is never resized. Re-create the pod to change its resources.")
)

// Resources.
var (
	leftRequest  = loss("This amount is not reserved, so the container may get less.")
	leftLimit    = loss("This limit is not enforced, so the container may use more.")
	leftExtended = refusal("The container would not get this resource." + removeOrMove)
	leftCounted  = ignored("The node only counts this resource, as a kubelet does that has no device plugin for it. The container gets no device.")
)

// Probes and hooks.
var (
	leftLiveness    = loss("The probe does not run, so a container that hangs is not restarted.")
	leftReadiness   = refusal("The probe would not run, so the container would be Ready as soon as it starts." + removeOrMove)
	leftStartup     = loss("The probe does not run, so the container counts as started at once.")
	leftOnlyStartup = refusal("The probe would not run, and there is no readiness probe, so the container would be Ready as soon as it starts." + removeOrMove)
	leftHook        = refusal("The hook would not run. Do its work in the container's command, or on the stop signal.")
	leftProbeTiming = loss("The back end's own timing applies to the probe, not this.")
	leftActionPart  = loss("The request is made without this setting, so it may fail where a kubelet's passes.")
)

// Volumes.
var (
	leftVolume        = refusal("The back end has no volumes of this kind, so its mounts would be missing. Use another kind, or run the pod on a real node.")
	leftClaimedVolume = refusal("The back end can't attach the kind of volume that this claim is bound to. Use another storage class, or run the pod on a real node.")
	leftTokenVolume   = loss("The service-account token is not mounted, so pods can't authenticate to the API server.")
	leftMount         = refusal("The volume would not be mounted here." + removeOrMove)
	leftHiddenMount   = ignored("A later mount has the same path and hides this one, as on a kubelet. Remove one of them.")
	leftLateSubPath   = refusal("The path needs a variable whose value is not known before the pod starts, so the reference would stay as it is written. Build the path from other variables.")
	leftDevice        = refusal("The block device would be missing. Mount a file system instead, or run the pod on a real node.")
	leftReadOnly      = refusal("The mount would be writable." + removeOrMove)
	leftReadOnlyFiles = loss("Mounted files are writable. Changes stay in the pod.")
	leftSubPath       = refusal("The whole volume would be mounted, not this entry. Use items or a volume of its own, or run the pod on a real node.")
	leftMountSetting  = refusal("The volume would be mounted without this setting." + removeOrMove)
	leftRecursive     = loss("Mounts below this one may stay writable.")
	leftFileMode      = refusal("The files would get the back end's own mode, not this one." + removeOrMove)
	leftDefaultMode   = loss("Mounted files get the back end's own mode, not 0644.")
	leftOwner         = refusal("The files would belong to root, so the process might be locked out of them. Widen their mode, or run the pod on a real node.")
	leftHarmlessOwner = difference("Mounted files belong to root, and every user in the container can read them.")
	leftMedium        = refusal("The directory would be on disk, not in memory." + removeOrMove)
	leftSizeLimit     = loss("The directory's size is not limited to this.")
	leftMemorySize    = loss("The directory does not get the size that a kubelet gives it, which is all the memory that the pod may use.")
	leftHostPathType  = loss("The path is neither checked nor made beforehand as this type asks.")
	leftFSType        = loss("The back end decides the volume's file system, whatever its fsType.")
	leftAttributes    = refusal("The volume would be attached without its driver's attributes or options. Remove them, or run the pod on a real node.")
	leftDriverSecret  = refusal("The volume's driver would not get its Secret. Use a volume that needs none, or run the pod on a real node.")
	leftMountOptions  = loss("The volume is mounted with the back end's own options, not its PersistentVolume's mountOptions.")
	leftNotRenewed    = notRenewed("Mounted files keep the content that they had when the pod started. Re-create the pod to see changes.")
	leftTokenExpires  = notRenewed("The service-account token is not renewed, so it stops working when it expires. Give it a lifetime as long as the pod's.")
	leftProjection    = refusal("The node can't produce these files. Put them in a Secret or ConfigMap, or run the pod on a real node.")
)
