package eci

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/units"
	"github.com/podbridge/podbridge/plan"
)

const (
	annotationPrefix = "k8s.aliyun.com/"

	annotationSpecs = "eci-use-specs"
	annotationTags  = "eci-custom-tags"
)

// wishes are what a pod's annotations ask for.
type wishes struct {
	// params are sent as they are, unless empty. The others are weighed against the rest
	// of the pod.
	params map[string]string

	instanceTypes string
	size          size
	extraGiB      int64
	tags          []Tag
}

func (w *wishes) has(param string) bool { return w.params[param] != "" }

func annotationField(name string) *plan.Field {
	return plan.At("metadata.annotations").Key(annotationPrefix + name)
}

// annotations carries out those of Alibaba Cloud's annotations that the API has a
// parameter for. An empty one asks for nothing.
func (b *builder) annotations() {
	var keys []string
	for key, value := range b.p.Annotations {
		if strings.HasPrefix(key, annotationPrefix) && strings.TrimSpace(value) != "" {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return
	}
	slices.Sort(keys)
	b.asked.params = make(map[string]string, len(keys))
	for _, key := range keys {
		name := key[len(annotationPrefix):]
		if slices.ContainsFunc(b.cfg.DeniedAnnotations, func(denied string) bool { return currentName(denied[len(annotationPrefix):]) == currentName(name) }) {
			b.t.Refuse(annotationField(name), podbridge.CodeNotConfigured, "The operator's deniedAnnotations lists this annotation, so it would have no effect. Remove it.")
		} else if problem := b.annotation(name, strings.TrimSpace(b.p.Annotations[key])); problem != "" {
			b.t.Refuse(annotationField(name), podbridge.CodeInvalid, "The value must be "+problem+".")
		}
	}
	b.reconcileAnnotations()
}

// currentName returns the name that has replaced an older one, or else the name itself.
func currentName(name string) string {
	switch name {
	case "eci-image-cache":
		return "eci-auto-imc"
	case "eci-image-snapshot-id":
		return "eci-imc-id"
	}
	return name
}

// annotation carries out one annotation, or says what its value must be.
func (b *builder) annotation(name, value string) (problem string) {
	if current := currentName(name); current != name && b.p.Annotations[annotationPrefix+current] != "" {
		b.ignore(name, "This is the older name of "+annotationPrefix+current+", which wins. Remove it.")
		return ""
	}
	switch currentName(name) {
	case annotationSpecs:
		return b.useSpecs(splitList(value))
	case annotationTags:
		return b.customTags(splitList(value))
	case "eci-vswitch":
		return b.setList("VSwitchId", value, maxVSwitches)
	case "eci-security-group":
		return b.setList("SecurityGroupId", value, math.MaxInt)
	case "eci-schedule-strategy":
		return b.setOneOf("ScheduleStrategy", value, "VSwitchOrdered", "VSwitchRandom")
	case "eci-spot-strategy":
		return b.setOneOf("SpotStrategy", value, "NoSpot", "SpotAsPriceGo", "SpotWithPriceLimit")
	case "eci-spot-price-limit":
		return b.setPrice("SpotPriceLimit", value)
	case "eci-spot-duration":
		return b.setNumber("SpotDuration", value, 0, math.MaxInt32)
	case "eci-with-eip":
		return b.setSwitch("AutoCreateEip", value, "true", "")
	case "eip-bandwidth":
		return b.setNumber("EipBandwidth", value, 1, math.MaxInt32)
	case "eci-eip-instanceid":
		b.asked.params["EipInstanceId"] = value
	case "eci-auto-imc":
		return b.setSwitch("AutoMatchImageCache", value, "true", "false")
	case "eci-imc-id":
		b.asked.params["ImageSnapshotId"] = value
	case "eci-ram-role-name":
		b.asked.params["RamRoleName"] = value
	case "eci-enable-ipv6":
		return b.setSwitch("Ipv6AddressCount", value, "1", "")
	case "eci-extra-ephemeral-storage":
		return b.extraStorage(value)
	case "acr-instance-ids":
		return b.registryInstances(splitList(value))
	case "plain-http-registry":
		return b.setList("PlainHttpRegistry", value, math.MaxInt)
	case "insecure-registry":
		return b.setList("InsecureRegistry", value, math.MaxInt)
	case "eci-compute-category":
		b.putList("ComputeCategory", splitList(value))
	case "eci-gpu-driver-version":
		b.asked.params["GpuDriverVersion"] = value
	case "eci-max-pending-minute":
		return b.setNumber("MaxPendingMinute", value, 10, 1440)
	default:
		b.ignore(name, "No parameter of ECI's API is known for this annotation, so it has no effect. Check its spelling, or remove it.")
	}
	return ""
}

func (b *builder) ignore(name, message string) {
	b.t.Drop(annotationField(name), podbridge.CodeIgnored, message)
}

// reconcileAnnotations looks at those that depend on each other.
func (b *builder) reconcileAnnotations() {
	has := b.asked.has
	withdraw := func(param, name, message string) {
		if has(param) {
			delete(b.asked.params, param)
			b.ignore(name, message)
		}
	}
	strategy := b.asked.params["SpotStrategy"]
	if strategy != "SpotWithPriceLimit" {
		withdraw("SpotPriceLimit", "eci-spot-price-limit", "This has no effect unless eci-spot-strategy is SpotWithPriceLimit. Set that, or remove this.")
	} else if !has("SpotPriceLimit") {
		b.t.Refuse(annotationField("eci-spot-strategy"), podbridge.CodeInvalid, "SpotWithPriceLimit needs a price in "+annotationPrefix+"eci-spot-price-limit.")
	}
	if strategy == "" || strategy == "NoSpot" {
		withdraw("SpotDuration", "eci-spot-duration", "This has no effect unless eci-spot-strategy asks for a spot instance. Set that, or remove this.")
	}
	if has("EipInstanceId") {
		withdraw("AutoCreateEip", "eci-with-eip", "No address is created, since eci-eip-instanceid names one. Remove one of the two.")
	}
	if !has("AutoCreateEip") {
		withdraw("EipBandwidth", "eip-bandwidth", "This has no effect unless eci-with-eip creates an address. Set that, or remove this.")
	}
}

func splitList(value string) []string {
	var items []string
	for item := range strings.SplitSeq(value, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func (b *builder) setList(param, value string, most int) (problem string) {
	switch items := splitList(value); {
	case len(items) == 0:
		return "a comma-separated list"
	case len(items) > most:
		return "a list of at most " + strconv.Itoa(most)
	default:
		b.asked.params[param] = strings.Join(items, ",")
		return ""
	}
}

func (b *builder) setOneOf(param, value string, allowed ...string) (problem string) {
	if !slices.Contains(allowed, value) {
		return "one of " + strings.Join(allowed, ", ")
	}
	b.asked.params[param] = value
	return ""
}

// setSwitch sends one of two values, unless that is empty.
func (b *builder) setSwitch(param, value, ifOn, ifOff string) (problem string) {
	switch on, err := strconv.ParseBool(value); {
	case err != nil:
		return `"true" or "false"`
	case on:
		b.asked.params[param] = ifOn
	default:
		b.asked.params[param] = ifOff
	}
	return ""
}

func (b *builder) setNumber(param, value string, least, most int64) (problem string) {
	n, err := strconv.ParseInt(value, 10, 64)
	if err != nil || n < least || n > most {
		return "a whole number from " + strconv.FormatInt(least, 10) + " to " + strconv.FormatInt(most, 10)
	}
	b.asked.params[param] = strconv.FormatInt(n, 10)
	return ""
}

func (b *builder) setPrice(param, value string) (problem string) {
	price, err := strconv.ParseFloat(value, 64)
	if err != nil || !(price > 0) || math.IsInf(price, 0) {
		return `a price for an hour, such as "0.25"`
	}
	b.asked.params[param] = strconv.FormatFloat(price, 'f', -1, 64)
	return ""
}

// parseAmount reads a positive quantity that is small enough to count with.
func parseAmount(text string) (resource.Quantity, bool) {
	const longest, largest = 24, 1 << 50
	// An exponent can make the parser work for minutes.
	if len(text) > longest || strings.ContainsAny(text, "eE") {
		return resource.Quantity{}, false
	}
	q, err := resource.ParseQuantity(text)
	return q, err == nil && q.Sign() > 0 && q.CmpInt64(largest) <= 0
}

// parseBytes is parseAmount for a size. One without a unit is in GiB, as all of ECI's are.
func parseBytes(text string) (int64, bool) {
	if strings.Trim(text, "0123456789.") == "" {
		text += "Gi"
	}
	q, ok := parseAmount(text)
	return q.Value(), ok
}

func (b *builder) extraStorage(value string) (problem string) {
	bytes, ok := parseBytes(value)
	if !ok {
		return `a size such as "50Gi"`
	}
	b.asked.extraGiB, _ = units.Steps(bytes, units.GiB)
	return ""
}

// registryInstances reads Container Registry instances, each "id" or "region:id".
func (b *builder) registryInstances(items []string) (problem string) {
	for i, item := range items {
		region, id, elsewhere := strings.Cut(item, ":")
		if !elsewhere {
			region, id = "", item
		}
		if id == "" {
			return `a list of instance IDs, each perhaps after its region and ":"`
		}
		outer := b.enterItem("AcrRegistryInfo", i+1)
		b.put("InstanceId", id)
		b.putIfSet("RegionId", region)
		b.leave(outer)
	}
	return ""
}

func (b *builder) customTags(items []string) (problem string) {
	seen := make(map[string]bool, len(items))
	for _, item := range items {
		key, value, _ := strings.Cut(item, ":")
		problem := tagProblem(key, value)
		if _, operators := b.cfg.Tags[key]; operators || seen[key] {
			problem = "the key " + strconv.Quote(key) + " is set already"
		}
		if problem != "" {
			return `a list of "key:value" tags that ECI takes, but ` + problem
		}
		seen[key], b.asked.tags = true, append(b.asked.tags, Tag{key, value})
	}
	return ""
}
