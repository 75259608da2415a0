package eciclient

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/internal/clientkit"
)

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
//	ECI_RATE_SHARE                      a number such as 0.25
//	ECI_LAUNCHER_IMAGE
//	ECI_ALLOWED_ANNOTATIONS             comma-separated
//	ECI_IN_VPC, ECI_INLINE_VOLUMES      "true" or "false"
//
// Without ECI_ACCESS_KEY and ECI_SECRET_KEY it reads ALIBABA_CLOUD_ACCESS_KEY_ID,
// ALIBABA_CLOUD_ACCESS_KEY_SECRET and ALIBABA_CLOUD_SECURITY_TOKEN. With neither set it
// leaves Credentials nil, for the caller to supply.
func ConfigFromEnv(getenv func(string) string) (Config, error) {
	// Values that come from a Secret often end in a newline.
	get := func(name string) string { return strings.TrimSpace(getenv(name)) }
	cfg := Config{
		Cluster: cmp.Or(get("ECI_CLUSTER_NAME"), podbridge.DefaultCluster), Region: get("ECI_REGION"),
		Endpoint: get("ECI_ENDPOINT"), CAFile: get("ECI_CA_FILE"),
		Translate: eci.Config{
			SecurityGroup: get("ECI_SECURITY_GROUP"), ResourceGroup: get("ECI_RESOURCE_GROUP"),
			DefaultGPUInstanceType: get("ECI_GPU_INSTANCE_TYPE"), Expansion: eci.Expansion(get("ECI_EXPANSION")),
			VSwitches: list(get("ECI_VSWITCH")), AllowedAnnotations: list(get("ECI_ALLOWED_ANNOTATIONS")), LauncherImage: get("ECI_LAUNCHER_IMAGE"),
		},
	}
	var err error
	if cfg.Translate.InlineVolumes, err = switchFromEnv(get, "ECI_INLINE_VOLUMES"); err != nil {
		return Config{}, err
	}
	if cfg.Translate.InVPC, err = switchFromEnv(get, "ECI_IN_VPC"); err != nil {
		return Config{}, err
	}
	if text := get("ECI_RATE_SHARE"); text != "" {
		if cfg.RateShare, err = strconv.ParseFloat(text, 64); err != nil || !(cfg.RateShare > 0) {
			return Config{}, invalid("ECI_RATE_SHARE must be a number above 0, such as 0.25, not %q", text)
		}
	}
	if cfg.Credentials, err = credentialsFromEnv(get); err != nil {
		return Config{}, err
	}
	cfg.Capacity, err = clientkit.QuotaFromEnv(getenv, map[v1.ResourceName]string{
		v1.ResourceCPU: "ECI_QUOTA_CPU", v1.ResourceMemory: "ECI_QUOTA_MEMORY", v1.ResourcePods: "ECI_QUOTA_POD", resourceGPU: "ECI_QUOTA_GPU",
	})
	if err != nil {
		return Config{}, invalid("%w", err)
	}
	return cfg, nil
}

func list(text string) []string {
	return slices.Collect(strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == ' ' }))
}

func switchFromEnv(get func(string) string, name string) (bool, error) {
	on, err := strconv.ParseBool(cmp.Or(get(name), "false"))
	if err != nil {
		return false, invalid("%s must be true or false, not %q", name, get(name))
	}
	return on, nil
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
