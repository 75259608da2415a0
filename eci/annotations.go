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

	annotationSpecs   = "eci-use-specs"
	annotationStorage = "eci-extra-ephemeral-storage"
	annotationTags    = "eci-custom-tags"
)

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
	for _, key := range keys {
		name, value := key[len(annotationPrefix):], strings.TrimSpace(b.p.Annotations[key])
		switch {
		case lists(b.cfg.DeniedAnnotations, name):
			b.t.Refuse(annotationField(name), podbridge.CodeNotConfigured, "The operator's deniedAnnotations lists this annotation, so it would have no effect. Remove it.")
		case givesAccess(name, value) && !lists(b.cfg.AllowedAnnotations, name):
			b.t.Refuse(annotationField(name), podbridge.CodeNotConfigured,
				"This gives the pod access in the node's account, so it has no effect unless the operator lists it in allowedAnnotations. Ask for that, or remove it.")
		default:
			if problem := b.annotation(name, value); problem != "" {
				b.t.Refuse(annotationField(name), podbridge.CodeInvalid, "The value must be "+problem+".")
			}
		}
	}
	b.reconcileAnnotations()
}

// lists reports whether a setting names the annotation, by either of its names.
func lists(setting []string, name string) bool {
	return slices.ContainsFunc(setting, func(key string) bool { return currentName(key[len(annotationPrefix):]) == currentName(name) })
}

// givesAccess reports whether an annotation chooses what the pod can reach, or who can reach it.
func givesAccess(name, value string) bool {
	switch currentName(name) {
	case "eci-ram-role-name", "eci-security-group", "eci-vswitch", "eci-eip-instanceid", "acr-instance-ids", "eci-imc-id":
		return true
	case "eci-with-eip":
		on, _ := parseSwitch(value)
		return on
	}
	return false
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
	spec := b.spec
	switch currentName(name) {
	case annotationSpecs:
		return b.useSpecs(splitList(value))
	case annotationTags:
		return b.customTags(splitList(value))
	case annotationStorage:
		return b.extraStorage(value)
	case "acr-instance-ids":
		return b.registryInstances(splitList(value))
	case "eci-vswitch":
		spec.VSwitchID, problem = parseList(value, maxVSwitches)
	case "eci-security-group":
		spec.SecurityGroupID, problem = parseList(value, math.MaxInt)
	case "eci-schedule-strategy":
		spec.ScheduleStrategy, problem = parseOneOf(value, "VSwitchOrdered", "VSwitchRandom")
	case "eci-spot-strategy":
		spec.SpotStrategy, problem = parseOneOf(value, "NoSpot", "SpotAsPriceGo", "SpotWithPriceLimit")
	case "eci-spot-price-limit":
		spec.SpotPriceLimit, problem = parsePrice(value)
	case "eci-spot-duration":
		hours, problem := parseNumber(value, 0, math.MaxInt32)
		if problem != "" {
			return problem
		}
		spec.SpotDuration = &hours
	case "eci-with-eip":
		spec.AutoCreateEIP, problem = parseSwitch(value)
	case "eip-bandwidth":
		spec.EIPBandwidth, problem = parseNumber(value, 1, math.MaxInt32)
	case "eci-eip-instanceid":
		spec.EIPInstanceID = value
	case "eci-auto-imc":
		spec.AutoMatchImageCache = new(bool)
		*spec.AutoMatchImageCache, problem = parseSwitch(value)
	case "eci-imc-id":
		spec.ImageSnapshotID = value
	case "eci-ram-role-name":
		spec.RAMRoleName = value
	case "eci-enable-ipv6":
		on, problem := parseSwitch(value)
		if on {
			spec.IPv6AddressCount = 1
		}
		return problem
	case "plain-http-registry":
		spec.PlainHTTPRegistry, problem = parseList(value, math.MaxInt)
	case "insecure-registry":
		spec.InsecureRegistry, problem = parseList(value, math.MaxInt)
	case "eci-compute-category":
		spec.ComputeCategory = splitList(value)
	case "eci-gpu-driver-version":
		spec.GPUDriverVersion = value
	case "eci-max-pending-minute":
		spec.MaxPendingMinute, problem = parseNumber(value, 10, 1440)
	default:
		b.ignore(name, "No parameter of ECI's API is known for this annotation, so it has no effect. Check its spelling, or remove it.")
	}
	return problem
}

func (b *builder) ignore(name, message string) {
	b.t.Drop(annotationField(name), podbridge.CodeIgnored, message)
}

// reconcileAnnotations looks at those that depend on each other.
func (b *builder) reconcileAnnotations() {
	spec := b.spec
	switch limited := spec.SpotStrategy == "SpotWithPriceLimit"; {
	case limited && spec.SpotPriceLimit == 0:
		b.t.Refuse(annotationField("eci-spot-strategy"), podbridge.CodeInvalid, "SpotWithPriceLimit needs a price in "+annotationPrefix+"eci-spot-price-limit.")
	case !limited && spec.SpotPriceLimit != 0:
		spec.SpotPriceLimit = 0
		b.ignore("eci-spot-price-limit", "This has no effect unless eci-spot-strategy is SpotWithPriceLimit. Set that, or remove this.")
	}
	if spec.SpotDuration != nil && (spec.SpotStrategy == "" || spec.SpotStrategy == "NoSpot") {
		spec.SpotDuration = nil
		b.ignore("eci-spot-duration", "This has no effect unless eci-spot-strategy asks for a spot instance. Set that, or remove this.")
	}
	if spec.AutoCreateEIP && spec.EIPInstanceID != "" {
		spec.AutoCreateEIP = false
		b.ignore("eci-with-eip", "No address is created, since eci-eip-instanceid names one. Remove one of the two.")
	}
	if spec.EIPBandwidth != 0 && !spec.AutoCreateEIP {
		spec.EIPBandwidth = 0
		b.ignore("eip-bandwidth", "This has no effect unless eci-with-eip creates an address. Set that, or remove this.")
	}
}

func splitList(value string) []string {
	var items []string
	for item := range strings.SplitSeq(value, ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

// The parse functions return a value, or else say what the text must be.

func parseList(text string, most int) (list, problem string) {
	items := splitList(text)
	switch {
	case len(items) == 0:
		return "", "a comma-separated list"
	case len(items) > most:
		return "", "a list of at most " + strconv.Itoa(most)
	}
	return strings.Join(items, ","), ""
}

func parseOneOf(text string, allowed ...string) (word, problem string) {
	if !slices.Contains(allowed, text) {
		return "", "one of " + strings.Join(allowed, ", ")
	}
	return text, ""
}

func parseSwitch(text string) (on bool, problem string) {
	on, err := strconv.ParseBool(text)
	if err != nil {
		return false, `"true" or "false"`
	}
	return on, ""
}

func parseNumber(text string, least, most int64) (n int64, problem string) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < least || n > most {
		return 0, "a whole number from " + strconv.FormatInt(least, 10) + " to " + strconv.FormatInt(most, 10)
	}
	return n, ""
}

func parsePrice(text string) (price float64, problem string) {
	price, err := strconv.ParseFloat(text, 64)
	if err != nil || !(price > 0) || math.IsInf(price, 0) {
		return 0, `a price for an hour, such as "0.25"`
	}
	return price, ""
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
	b.spec.EphemeralStorage, _ = units.Steps(bytes, units.GiB)
	return ""
}

// registryInstances reads Container Registry instances, each "id" or "region:id".
func (b *builder) registryInstances(items []string) (problem string) {
	for _, item := range items {
		region, id, elsewhere := strings.Cut(item, ":")
		if !elsewhere {
			region, id = "", item
		}
		if id == "" {
			return `a list of instance IDs, each perhaps after its region and ":"`
		}
		b.spec.ACRRegistryInfo = append(b.spec.ACRRegistryInfo, RegistryInstance{InstanceID: id, RegionID: region})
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
		seen[key] = true
		b.annotatedTags = append(b.annotatedTags, Tag{key, value})
	}
	return ""
}
