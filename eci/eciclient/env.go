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
	env := clientkit.Env{Getenv: getenv}
	list := func(name string) []string {
		return slices.Collect(strings.FieldsFuncSeq(env.Text(name), func(r rune) bool { return r == ',' || r == ' ' }))
	}
	cfg := Config{
		Cluster: cmp.Or(env.Text("ECI_CLUSTER_NAME"), podbridge.DefaultCluster), Region: env.Text("ECI_REGION"),
		Endpoint: env.Text("ECI_ENDPOINT"), CAFile: env.Text("ECI_CA_FILE"),
		Translate: eci.Config{
			SecurityGroup: env.Text("ECI_SECURITY_GROUP"), ResourceGroup: env.Text("ECI_RESOURCE_GROUP"),
			DefaultGPUInstanceType: env.Text("ECI_GPU_INSTANCE_TYPE"), Expansion: eci.Expansion(env.Text("ECI_EXPANSION")),
			VSwitches: list("ECI_VSWITCH"), AllowedAnnotations: list("ECI_ALLOWED_ANNOTATIONS"), LauncherImage: env.Text("ECI_LAUNCHER_IMAGE"),
			InlineVolumes: env.Bool("ECI_INLINE_VOLUMES"), InVPC: env.Bool("ECI_IN_VPC"),
		},
		Capacity: env.Quota(map[v1.ResourceName]string{
			v1.ResourceCPU: "ECI_QUOTA_CPU", v1.ResourceMemory: "ECI_QUOTA_MEMORY", v1.ResourcePods: "ECI_QUOTA_POD", resourceGPU: "ECI_QUOTA_GPU",
		}),
	}
	var err error
	if text := env.Text("ECI_RATE_SHARE"); text != "" {
		cfg.RateShare, err = strconv.ParseFloat(text, 64)
		env.Check(err == nil && cfg.RateShare > 0, "ECI_RATE_SHARE", "a number above 0, such as 0.25")
	}
	if env.Err != nil {
		return Config{}, invalid("%w", env.Err)
	}
	cfg.Credentials, err = credentialsFromEnv(env.Text)
	return cfg, err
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
