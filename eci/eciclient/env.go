package eciclient

import (
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podbridge/podbridge/eci"
)

const resourceGPU v1.ResourceName = "nvidia.com/gpu"

// ConfigFromEnv reads a Config from variables, as os.Getenv gives them. The caller
// sets Node.
//
//	ECI_REGION                          required
//	ECI_ACCESS_KEY, ECI_SECRET_KEY      required; ECI_SECURITY_TOKEN too for STS
//	ECI_CLUSTER_NAME                    "default" if unset
//	ECI_ENDPOINT, ECI_CA_FILE
//	ECI_VSWITCH                         comma-separated
//	ECI_SECURITY_GROUP, ECI_RESOURCE_GROUP
//	ECI_GPU_INSTANCE_TYPE               the default type for GPU pods
//	ECI_EXPANSION                       "kubelet" or "none"
//	ECI_QUOTA_CPU, ECI_QUOTA_MEMORY, ECI_QUOTA_POD, ECI_QUOTA_GPU
//	ECI_ADOPT_LEGACY                    "true" or "false"
//
// Without ECI_ACCESS_KEY and ECI_SECRET_KEY it reads ALIBABA_CLOUD_ACCESS_KEY_ID,
// ALIBABA_CLOUD_ACCESS_KEY_SECRET and ALIBABA_CLOUD_SECURITY_TOKEN. With neither set it
// leaves Credentials nil, for the caller to supply.
func ConfigFromEnv(getenv func(string) string) (Config, error) {
	// Values that come from a Secret often end in a newline.
	get := func(name string) string { return strings.TrimSpace(getenv(name)) }
	cfg := Config{
		Cluster: get("ECI_CLUSTER_NAME"), Region: get("ECI_REGION"),
		Endpoint: get("ECI_ENDPOINT"), CAFile: get("ECI_CA_FILE"),
		Translate: eci.Config{
			SecurityGroup: get("ECI_SECURITY_GROUP"), ResourceGroup: get("ECI_RESOURCE_GROUP"),
			DefaultGPUInstanceType: get("ECI_GPU_INSTANCE_TYPE"), Expansion: eci.Expansion(get("ECI_EXPANSION")),
		},
	}
	if cfg.Cluster == "" {
		cfg.Cluster = "default"
	}
	if ids := get("ECI_VSWITCH"); ids != "" {
		cfg.Translate.VSwitches = strings.FieldsFunc(ids, func(r rune) bool { return r == ',' || r == ' ' })
	}
	var err error
	if text := get("ECI_ADOPT_LEGACY"); text != "" {
		if cfg.AdoptLegacy, err = strconv.ParseBool(text); err != nil {
			return Config{}, invalid("ECI_ADOPT_LEGACY must be true or false, not %q", text)
		}
	}
	if cfg.Credentials, err = credentialsFromEnv(get); err != nil {
		return Config{}, err
	}
	if cfg.Capacity, err = quotaFromEnv(get); err != nil {
		return Config{}, err
	}
	return cfg, nil
}

func credentialsFromEnv(get func(string) string) (CredentialsFunc, error) {
	for _, names := range [][3]string{
		{"ECI_ACCESS_KEY", "ECI_SECRET_KEY", "ECI_SECURITY_TOKEN"},
		{"ALIBABA_CLOUD_ACCESS_KEY_ID", "ALIBABA_CLOUD_ACCESS_KEY_SECRET", "ALIBABA_CLOUD_SECURITY_TOKEN"},
	} {
		switch c := (Credentials{get(names[0]), get(names[1]), get(names[2])}); {
		case c.AccessKeyID != "" && c.AccessKeySecret != "":
			return Static(c), nil
		case c != Credentials{}:
			return nil, invalid("%s and %s must both be set", names[0], names[1])
		}
	}
	return nil, nil
}

func quotaFromEnv(get func(string) string) (v1.ResourceList, error) {
	quota := v1.ResourceList{}
	for _, q := range []struct {
		variable string
		resource v1.ResourceName
	}{
		{"ECI_QUOTA_CPU", v1.ResourceCPU}, {"ECI_QUOTA_MEMORY", v1.ResourceMemory},
		{"ECI_QUOTA_POD", v1.ResourcePods}, {"ECI_QUOTA_GPU", resourceGPU},
	} {
		text := get(q.variable)
		if text == "" {
			continue
		}
		amount, err := resource.ParseQuantity(text)
		if err != nil || amount.Sign() < 0 {
			return nil, invalid("%s must be a quantity such as 100 or 4Ti, not %q", q.variable, text)
		}
		quota[q.resource] = amount
	}
	return quota, nil
}
