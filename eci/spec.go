package eci

// GroupSpec holds the parameters of CreateContainerGroup, under ECI's names. A zero value
// is not sent. Where ECI tells zero from unset, the field is a pointer.
//
// A field's tag "name" gives its name on the wire where Go spells it otherwise. The tag
// send:"always" is for one that is sent even if empty, and send:"joined" for one whose
// members follow its name without a dot.
type GroupSpec struct {
	ContainerGroupName string
	ClientToken        string
	ResourceGroupID    string `name:"ResourceGroupId"`
	RAMRoleName        string `name:"RamRoleName"`
	Tag                []Tag

	// InitContainer holds the plain init containers, and Container the sidecars and then
	// the pod's containers.
	InitContainer []ContainerSpec
	Container     []ContainerSpec
	Volume        []Volume

	RestartPolicy                 string
	TerminationGracePeriodSeconds *int64
	ActiveDeadlineSeconds         *int64
	ShareProcessNamespace         bool
	SecurityContext               GroupSecurityContext
	HostSecurityContext           GroupSecurityContext
	CorePattern                   string

	// CPU is in vCPUs. Memory and EphemeralStorage, which adds to the disk that every
	// group has, are in GiB.
	CPU                      float64 `name:"Cpu"`
	Memory                   float64
	EphemeralStorage         int64
	InstanceType             string
	ComputeCategory          []string
	CPUArchitecture          string `name:"CpuArchitecture"`
	CPUOptionsCore           int64  `name:"CpuOptionsCore"`
	CPUOptionsThreadsPerCore int64  `name:"CpuOptionsThreadsPerCore"`
	CPUOptionsNuma           string `name:"CpuOptionsNuma"`
	GPUDriverVersion         string `name:"GpuDriverVersion"`
	OSType                   string `name:"OsType"`
	ContainerResourceView    bool

	ZoneID           string `name:"ZoneId"`
	ScheduleStrategy string
	MaxPendingMinute int64
	SpotStrategy     string
	SpotPriceLimit   float64
	SpotDuration     *int64
	StrictSpot       bool
	DryRun           bool

	VSwitchID                  string `name:"VSwitchId"`
	SecurityGroupID            string `name:"SecurityGroupId"`
	PrivateIPAddress           string `name:"PrivateIpAddress"`
	FixedIP                    string `name:"FixedIp"`
	FixedIPRetainHour          int64  `name:"FixedIpRetainHour"`
	AutoCreateEIP              bool   `name:"AutoCreateEip"`
	EIPInstanceID              string `name:"EipInstanceId"`
	EIPBandwidth               int64  `name:"EipBandwidth"`
	EIPISP                     string `name:"EipISP"`
	EIPCommonBandwidthPackage  string `name:"EipCommonBandwidthPackage"`
	IPv6AddressCount           int64  `name:"Ipv6AddressCount"`
	IPv6GatewayBandwidth       string `name:"Ipv6GatewayBandwidth"`
	IPv6GatewayBandwidthEnable bool   `name:"Ipv6GatewayBandwidthEnable"`
	IngressBandwidth           int64
	EgressBandwidth            int64

	HostName   string
	HostAliase []HostAlias
	DNSPolicy  string    `name:"DnsPolicy"`
	DNSConfig  DNSConfig `name:"DnsConfig"`
	NTPServer  []string  `name:"NtpServer"`

	ImageRegistryCredential []RegistryCredential
	ACRRegistryInfo         []RegistryInstance `name:"AcrRegistryInfo"`
	PlainHTTPRegistry       string             `name:"PlainHttpRegistry"`
	InsecureRegistry        string
	AutoMatchImageCache     *bool
	ImageSnapshotID         string `name:"ImageSnapshotId"`
	ImageAccelerateMode     string

	DataCacheBucket          string
	DataCachePL              string
	DataCacheProvisionedIOPS int64 `name:"DataCacheProvisionedIops"`
	DataCacheBurstingEnabled bool
}

// ContainerSpec is a container or init container of a [GroupSpec].
type ContainerSpec struct {
	Name            string
	Image           string
	ImagePullPolicy string
	Command         []string
	Arg             []string
	WorkingDir      string
	EnvironmentVar  []EnvironmentVar
	// CPU, in vCPUs, and Memory, in GiB, are limits.
	CPU                      float64 `name:"Cpu"`
	Memory                   float64
	GPU                      int64 `name:"Gpu"`
	Port                     []Port
	VolumeMount              []VolumeMount
	SecurityContext          SecurityContext
	TerminationMessagePath   string
	TerminationMessagePolicy string

	// An init container has none of the following.

	EnvironmentVarHide          bool
	SecurityContextRunAsGroup   *int64
	SecurityContextRunAsNonRoot bool
	SecurityContextPrivileged   bool
	Stdin                       bool
	StdinOnce                   bool
	TTY                         bool `name:"Tty"`
	LivenessProbe               *Probe
	ReadinessProbe              *Probe
	LifecyclePostStartHandler   *Handler `send:"joined"`
	LifecyclePreStopHandler     *Handler `send:"joined"`
}

// EnvironmentVar is a variable of a container.
type EnvironmentVar struct {
	Key string
	// Value is not sent together with a FieldRef.
	Value    string `send:"always"`
	FieldRef FieldRef
}

// FieldRef names what ECI fills a variable with. It knows only "status.podIP".
type FieldRef struct {
	FieldPath string
}

// Port is a port that a container declares.
type Port struct {
	Port     int32
	Protocol string
}

// VolumeMount mounts the [Volume] of that name.
type VolumeMount struct {
	Name             string
	MountPath        string
	SubPath          string
	ReadOnly         bool
	MountPropagation string
}

// SecurityContext is the part of a container's security context that init containers
// have too.
type SecurityContext struct {
	RunAsUser              *int64
	ReadOnlyRootFilesystem bool
	Capability             Capability
}

// Capability lists the capabilities to add. ECI can't drop any.
type Capability struct {
	Add []string
}

// Probe is a liveness or readiness probe. One of its three actions is set.
type Probe struct {
	Exec                ExecAction
	HTTPGet             HTTPGet   `name:"HttpGet"`
	TCPSocket           TCPSocket `name:"TcpSocket"`
	InitialDelaySeconds int64
	PeriodSeconds       int64
	TimeoutSeconds      int64
	SuccessThreshold    int32
	FailureThreshold    int32
}

// ExecAction is a probe's command.
type ExecAction struct {
	Command []string
}

// Handler is a postStart or preStop hook. One of its three actions is set.
type Handler struct {
	Exec      []string
	HTTPGet   HTTPGet   `name:"HttpGet"   send:"joined"`
	TCPSocket TCPSocket `name:"TcpSocket" send:"joined"`
}

// HTTPGet is a request of a probe or hook. Only a hook's has a host or headers.
type HTTPGet struct {
	Scheme     string
	Host       string
	Port       int32
	Path       string
	HTTPHeader []NameValue `name:"HttpHeader"`
}

// TCPSocket is a port that a probe or hook connects to. Only a hook's has a host.
type TCPSocket struct {
	Host string
	Port int32
}

// NameValue is a header, a resolver option or a kernel setting.
type NameValue struct {
	Name  string
	Value string
}

// Volume is a volume of a [GroupSpec]. Its Type is the name of the field that describes it.
type Volume struct {
	Name             string
	Type             string
	ConfigFileVolume ConfigFileVolume
	EmptyDirVolume   EmptyDirVolume
	NFSVolume        NFSVolume
	FlexVolume       FlexVolume
	DiskVolume       DiskVolume
	HostPathVolume   HostPathVolume
}

// ConfigFileVolume holds files that are part of the request.
type ConfigFileVolume struct {
	ConfigFileToPath []ConfigFile
	DefaultMode      *int64
}

// ConfigFile is one file of a [ConfigFileVolume].
type ConfigFile struct {
	Path string
	// Content is in base64.
	Content string `send:"always"`
	Mode    *int64
}

// EmptyDirVolume is a scratch directory.
type EmptyDirVolume struct {
	// Medium is "Memory", or empty for the disk.
	Medium string
	// SizeLimit has a unit, as in "256Mi".
	SizeLimit string
}

// NFSVolume is an NFS export.
type NFSVolume struct {
	Server   string
	Path     string
	ReadOnly bool
}

// FlexVolume is a disk, NAS file system or OSS bucket that one of ECI's drivers mounts.
type FlexVolume struct {
	Driver string
	FSType string `name:"FsType"`
	// Options is a JSON object.
	Options string
}

// DiskVolume is a cloud disk. Translation uses a [FlexVolume] for those.
type DiskVolume struct {
	DiskID string `name:"DiskId"`
	// DiskSize is in GiB.
	DiskSize int64
	FSType   string `name:"FsType"`
}

// HostPathVolume is a path on the group's own machine.
type HostPathVolume struct {
	Path string
	// Type is "Directory", "File" or empty.
	Type string
}

// GroupSecurityContext holds kernel settings.
type GroupSecurityContext struct {
	Sysctl []NameValue
}

// HostAlias is an entry of /etc/hosts.
type HostAlias struct {
	IP       string `name:"Ip"`
	Hostname []string
}

// DNSConfig holds resolver settings.
type DNSConfig struct {
	NameServer []string
	Search     []string
	Option     []NameValue
}

// RegistryCredential is the login for one registry.
type RegistryCredential struct {
	Server   string
	UserName string `send:"always"`
	Password string `send:"always"`
}

// RegistryInstance is a Container Registry instance to pull from without a login.
type RegistryInstance struct {
	InstanceID   string `name:"InstanceId"`
	InstanceName string
	RegionID     string `name:"RegionId"`
	Domain       []string
	ARNService   string `name:"ArnService"`
	ARNUser      string `name:"ArnUser"`
}
