package ecitest

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// A schema maps each parameter of an action, with N for an index, to a check
// of its value.
type schema map[string]func(string) bool

func text(v string) bool    { return utf8.ValidString(v) }
func boolean(v string) bool { return v == "true" || v == "false" }
func object(v string) bool  { return json.Unmarshal([]byte(v), new(map[string]string)) == nil }

func address(v string) bool {
	_, err := netip.ParseAddr(v)
	return err == nil
}

func encoded(v string) bool {
	_, err := base64.StdEncoding.DecodeString(v)
	return err == nil
}

func instant(v string) bool {
	_, err := time.Parse(time.RFC3339, v)
	return err == nil && strings.HasSuffix(v, "Z")
}

func amount(v string) bool {
	f, err := strconv.ParseFloat(v, 64)
	return err == nil && f >= 0 && !math.IsInf(f, 0)
}

func between(lo, hi int64) func(string) bool {
	return func(v string) bool {
		n, err := strconv.ParseInt(v, 10, 64)
		return err == nil && lo <= n && n <= hi
	}
}

func oneOf(values ...string) func(string) bool {
	return func(v string) bool { return slices.Contains(values, v) }
}

var (
	count  = between(0, math.MaxInt32)
	long   = between(0, math.MaxInt64)
	port   = between(1, 65535)
	mode   = between(0, 0o777)
	scheme = oneOf("HTTP", "HTTPS")

	sizeWithUnit = regexp.MustCompile(`^[1-9][0-9]*[MG]i$`).MatchString
)

func clientToken(v string) bool {
	return len(v) <= 64 && utf8.RuneCountInString(v) == len(v)
}

func groupName(v string) bool {
	return len(v) >= 2 && len(v) <= 128 && strings.Trim(v, "-") == v &&
		strings.Trim(v, "abcdefghijklmnopqrstuvwxyz0123456789-") == ""
}

func tagValue(v string) bool {
	return utf8.RuneCountInString(v) <= 128 && !strings.HasPrefix(v, "acs:") &&
		!strings.Contains(v, "http://") && !strings.Contains(v, "https://")
}

func tagKey(v string) bool {
	return v != "" && utf8.RuneCountInString(v) <= 64 && !strings.HasPrefix(v, "aliyun") && tagValue(v)
}

// with returns s plus the parameters of sub under each prefix.
func (s schema) with(sub schema, prefixes ...string) schema {
	out := maps.Clone(s)
	for _, prefix := range prefixes {
		for key, check := range sub {
			out[prefix+key] = check
		}
	}
	return out
}

func (s schema) without(keys []string) schema {
	out := maps.Clone(s)
	for _, key := range keys {
		delete(out, key)
	}
	return out
}

var initContainerSchema = schema{
	"Name": text, "Image": text, "ImagePullPolicy": oneOf("Always", "IfNotPresent", "Never"),
	"Command.N": text, "Arg.N": text, "WorkingDir": text, "Cpu": amount, "Memory": amount, "Gpu": count,
	"EnvironmentVar.N.Key": text, "EnvironmentVar.N.Value": text,
	"EnvironmentVar.N.FieldRef.FieldPath": oneOf("status.podIP"),
	"Port.N.Port":                         port, "Port.N.Protocol": oneOf("TCP", "UDP"),
	"VolumeMount.N.Name": text, "VolumeMount.N.MountPath": text, "VolumeMount.N.SubPath": text,
	"VolumeMount.N.ReadOnly": boolean, "VolumeMount.N.MountPropagation": oneOf("None", "HostToContainer", "Bidirectional"),
	"SecurityContext.RunAsUser": long, "SecurityContext.ReadOnlyRootFilesystem": boolean,
	"SecurityContext.Capability.Add.N": text,
	"TerminationMessagePath":           text, "TerminationMessagePolicy": text,
}

var containerSchema = initContainerSchema.with(schema{
	"Stdin": boolean, "StdinOnce": boolean, "Tty": boolean, "EnvironmentVarHide": boolean,
	"SecurityContextRunAsGroup": long, "SecurityContextRunAsNonRoot": boolean, "SecurityContextPrivileged": boolean,
}, "").with(schema{
	"Exec.Command.N": text, "HttpGet.Path": text, "HttpGet.Port": port, "HttpGet.Scheme": scheme,
	"TcpSocket.Port": port, "InitialDelaySeconds": count, "PeriodSeconds": count, "TimeoutSeconds": count,
	"SuccessThreshold": oneOf("1"), "FailureThreshold": count,
}, "LivenessProbe.", "ReadinessProbe.").with(schema{
	"Exec.N": text, "HttpGetHost": text, "HttpGetPort": port, "HttpGetPath": text, "HttpGetScheme": scheme,
	"HttpGetHttpHeader.N.Name": text, "HttpGetHttpHeader.N.Value": text, "TcpSocketHost": text, "TcpSocketPort": port,
}, "LifecyclePostStartHandler", "LifecyclePreStopHandler")

var volumeSchema = schema{
	"Name": text, "Type": oneOf("EmptyDirVolume", "NFSVolume", "ConfigFileVolume", "FlexVolume", "HostPathVolume", "DiskVolume"),
	"EmptyDirVolume.Medium": oneOf("Memory"), "EmptyDirVolume.SizeLimit": sizeWithUnit,
	"NFSVolume.Server": text, "NFSVolume.Path": text, "NFSVolume.ReadOnly": boolean,
	"ConfigFileVolume.DefaultMode": mode, "ConfigFileVolume.ConfigFileToPath.N.Mode": mode,
	"ConfigFileVolume.ConfigFileToPath.N.Path": text, "ConfigFileVolume.ConfigFileToPath.N.Content": encoded,
	"FlexVolume.Driver": oneOf("alicloud/disk", "alicloud/nas", "alicloud/oss"),
	"FlexVolume.FsType": text, "FlexVolume.Options": object,
	"HostPathVolume.Path": text, "HostPathVolume.Type": oneOf("Directory", "File"),
	"DiskVolume.DiskId": text, "DiskVolume.DiskSize": count, "DiskVolume.FsType": text,
}

var tagSchema = schema{"Tag.N.Key": tagKey, "Tag.N.Value": tagValue}

var createSchema = tagSchema.with(schema{
	"ContainerGroupName": groupName, "ClientToken": clientToken, "ResourceGroupId": text, "RamRoleName": text,
	"ZoneId": text, "SecurityGroupId": text, "ScheduleStrategy": oneOf("VSwitchOrdered", "VSwitchRandom"),
	"VSwitchId":     func(v string) bool { return strings.Count(v, ",") < 10 },
	"RestartPolicy": oneOf("Always", "OnFailure", "Never"), "ActiveDeadlineSeconds": long, "TerminationGracePeriodSeconds": long,
	"Cpu": amount, "Memory": amount, "EphemeralStorage": between(0, 5000), "ComputeCategory.N": text, "GpuDriverVersion": text,
	"InstanceType":    func(v string) bool { return strings.Count(v, ",") < 5 },
	"CpuArchitecture": oneOf("AMD64", "ARM64"), "OsType": text, "MaxPendingMinute": count, "ContainerResourceView": boolean,
	"SpotStrategy": oneOf("NoSpot", "SpotAsPriceGo", "SpotWithPriceLimit"), "SpotPriceLimit": amount, "SpotDuration": long,
	"AutoCreateEip": boolean, "EipBandwidth": count, "EipInstanceId": text, "EipISP": text, "EipCommonBandwidthPackage": text,
	"Ipv6AddressCount": oneOf("1"), "IngressBandwidth": long, "EgressBandwidth": long, "PrivateIpAddress": address,
	"AutoMatchImageCache": boolean, "ImageSnapshotId": text, "PlainHttpRegistry": text, "InsecureRegistry": text,
	"AcrRegistryInfo.N.InstanceId": text, "AcrRegistryInfo.N.InstanceName": text,
	"AcrRegistryInfo.N.RegionId": text, "AcrRegistryInfo.N.Domain.N": text,
	"ImageRegistryCredential.N.Server":   func(v string) bool { return v != "" && !strings.Contains(v, "://") },
	"ImageRegistryCredential.N.UserName": text, "ImageRegistryCredential.N.Password": text,
	"HostName": text, "ShareProcessNamespace": boolean, "HostAliase.N.Ip": address, "HostAliase.N.Hostname.N": text,
	"DnsPolicy": oneOf("None", "Default"), "DnsConfig.NameServer.N": address, "DnsConfig.Search.N": text,
	"NtpServer.N": text, "CorePattern": text,
}, "").
	with(schema{"Name": text, "Value": text}, "DnsConfig.Option.N.", "SecurityContext.Sysctl.N.", "HostSecurityContext.Sysctl.N.").
	with(containerSchema, "Container.N.").
	with(initContainerSchema, "InitContainer.N.").
	with(volumeSchema, "Volume.N.")

var describeSchema = tagSchema.with(schema{
	"ContainerGroupIds": text, "ContainerGroupName": text, "Status": text,
	"Limit": between(1, pageSize), "NextToken": text, "WithEvent": boolean,
}, "")

var changesSchema = tagSchema.with(schema{
	"ContainerGroupIds": text, "SinceSecond": between(60, 3600), "Limit": between(1, changesPageSize), "NextToken": text,
}, "")

// onlyAtCreation are the members of a container that UpdateContainerGroup lacks.
var onlyAtCreation = []string{
	"EnvironmentVarHide", "SecurityContextPrivileged", "SecurityContextRunAsGroup", "SecurityContextRunAsNonRoot",
	"TerminationMessagePath", "TerminationMessagePolicy",
	"LifecyclePostStartHandlerHttpGetHttpHeader.N.Name", "LifecyclePostStartHandlerHttpGetHttpHeader.N.Value",
}

// updateSchema has the part of the action that changes containers.
var updateSchema = schema{"ContainerGroupId": text, "ClientToken": clientToken, "UpdateType": oneOf("IncrementalUpdate")}.
	with(containerSchema.without(onlyAtCreation), "Container.N.").
	with(schema{"Name": text, "Value": text}, "Container.N.LifecyclePostStartHandlerHttpGetHttpHeaders.N.")

var execSchema = schema{
	"ContainerGroupId": text, "ContainerName": text, "Command": text, "TTY": boolean, "Stdin": boolean, "Sync": boolean,
}

var metricSchema = schema{"ContainerGroupIds": text, "MetricType": oneOf("summary")}

var deleteSchema = schema{"ContainerGroupId": text, "ClientToken": clientToken, "Force": boolean}

var logSchema = schema{
	"ContainerGroupId": text, "ContainerName": text, "Tail": between(1, maxLogLines), "StartTime": instant,
	"SinceSeconds": count, "LastTime": boolean, "LimitBytes": between(1, maxLogBytes), "Timestamps": boolean,
}

// maxItems are the bounds of the API's schema, by the name of the list. Its
// prose gives lower ones for some. Of those, only the quota of volumes is enforced.
var maxItems = map[string]int{
	"Container": 41, "InitContainer": 41, "Command": 101, "Arg": 101, "EnvironmentVar": 241, "Volume": 20,
	"VolumeMount": 101, "Port": 101, "ImageRegistryCredential": 11, "ConfigFileToPath": 90, "Tag": 20,
}

// check refuses unknown names, bad values, and lists that are too long or
// have gaps.
func (s schema) check(p params) *apiError {
	lists := map[string]map[int]bool{}
	for _, key := range slices.Sorted(maps.Keys(p)) {
		if _, ok := commonParams[key]; ok {
			continue
		}
		parts, offset := strings.Split(key, "."), 0
		for i, part := range parts {
			if n, err := strconv.Atoi(part); err == nil && n > 0 && i > 0 {
				if limit := maxItems[parts[i-1]]; limit > 0 && n > limit {
					return invalid("InvalidParameter.LengthExceeded", "The list in %s may have %d items.", key, limit)
				}
				if lists[key[:offset]] == nil {
					lists[key[:offset]] = map[int]bool{}
				}
				lists[key[:offset]][n], parts[i] = true, "N"
			} else if part == "N" {
				parts[i] = ""
			}
			offset += len(part) + 1
		}
		valid, ok := s[strings.Join(parts, ".")]
		if !ok {
			return invalid("InvalidParameter", "The parameter %s is not known.", key)
		}
		if !valid(p[key]) {
			return invalid("InvalidParameter", "The value %s of the parameter %s is not valid.", p[key], key)
		}
	}
	for list, items := range lists {
		for n := range len(items) {
			if !items[n+1] {
				return invalid("InvalidParameter", "The parameter %s%d is missing from its list.", list, n+1)
			}
		}
	}
	return nil
}

// items returns "list.1", "list.2" and so on, for as long as the item has the
// member (".Name"), or is itself a value if member is empty.
func (p params) items(list, member string) []string {
	var out []string
	for {
		item := list + "." + strconv.Itoa(len(out)+1)
		if _, ok := p[item+member]; !ok {
			return out
		}
		out = append(out, item)
	}
}

func (p params) values(list string) []string {
	out := p.items(list, "")
	for i, item := range out {
		out[i] = p[item]
	}
	return out
}
