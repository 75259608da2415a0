package eciclient_test

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/eci/eciclient"
	"github.com/podbridge/podbridge/eci/ecitest"
)

type env = map[string]string

// fromEnv returns a client of endpoint that has the stand-in's region and keys.
func fromEnv(endpoint string, extra env) (*eciclient.Client, error) {
	all := env{
		"ECI_ENDPOINT": endpoint, "ECI_REGION": ecitest.Region,
		"ECI_ACCESS_KEY": keys.AccessKeyID, "ECI_SECRET_KEY": keys.AccessKeySecret + "\n",
	}
	maps.Copy(all, extra)
	cfg, err := eciclient.ConfigFromEnv(func(name string) string { return all[name] })
	if err != nil {
		return nil, err
	}
	cfg.Node = "virtual"
	return eciclient.New(cfg)
}

func TestTheOldProvidersSettings(t *testing.T) {
	standIn := ecitest.New(ecitest.Options{})
	server := serve(t, standIn)
	ca := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	client, err := fromEnv(server.URL, env{
		"ECI_CA_FILE": ca, "ECI_CLUSTER_NAME": "prod", "ECI_SECURITY_GROUP": "sg-1", "ECI_VSWITCH": "vsw-1, vsw-2",
		"ECI_QUOTA_CPU": "64", "ECI_QUOTA_MEMORY": "1Ti", "ECI_QUOTA_POD": "10", "ECI_GPU_INSTANCE_TYPE": "ecs.gn6i-c4g1.xlarge",
	})
	require.NoError(t, err)
	start(t, client, "web")
	group, err := standIn.Group("uid-web")
	require.NoError(t, err)
	assert.Subset(t, group.Params, env{"SecurityGroupId": "sg-1", "VSwitchId": "vsw-1,vsw-2"})
	assert.JSONEq(t, `{"cpu":"64","memory":"1Ti","pods":"10","ephemeral-storage":"100Ti","nvidia.com/gpu":"100"}`, capacity(t, client))

	client, err = fromEnv(server.URL, nil)
	require.NoError(t, err)
	_, err = client.List(t.Context())
	assert.ErrorIs(t, err, podbridge.ErrDenied, "without ECI_CA_FILE the certificate is not trusted")
}

func TestCapacityIsTheAccountsQuota(t *testing.T) {
	server := ecitest.New(ecitest.Options{MaxCPU: 62.5})
	client := connect(t, server)
	assert.JSONEq(t, `{"cpu":"62500m","memory":"4Ti","pods":"1k","ephemeral-storage":"100Ti"}`, capacity(t, client))

	server.FailNext("ListUsage", http.StatusForbidden, "Forbidden.RAM")
	assert.Contains(t, capacity(t, client), `"cpu":"1k"`, "a key that may not ask still works")
}

func capacity(t *testing.T, client *eciclient.Client) string {
	all, err := client.Capacity(t.Context())
	require.NoError(t, err)
	text, err := json.Marshal(all)
	require.NoError(t, err)
	return string(text)
}

func TestBadSettingsAreNamed(t *testing.T) {
	notPEM := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(notPEM, []byte("text"), 0o600))
	for _, tc := range [][3]string{
		{"ECI_REGION", ""},
		{"ECI_REGION", "cn/hangzhou"},
		{"ECI_ENDPOINT", "http://127.0.0.1"},
		{"ECI_ENDPOINT", "https://user:hunter2@127.0.0.1"},
		{"ECI_SECRET_KEY", ""},
		{"ECI_CA_FILE", notPEM},
		{"ECI_CA_FILE", notPEM + ".missing"},
		{"ECI_QUOTA_CPU", "lots"},
		{"ECI_QUOTA_POD", "-1"},
		{"ECI_INLINE_VOLUMES", "maybe"},
		{"ECI_LAUNCHER_IMAGE", "no image", "launcherImage"},
		{"ECI_ALLOWED_ANNOTATIONS", "eci-vswitch", "allowedAnnotations"},
		{"ECI_IN_VPC", "maybe"},
		{"ECI_RATE_SHARE", "0"},
		{"ECI_RATE_SHARE", "NaN"},
		{"ECI_EXPANSION", "twice", "expansion"},
		{"ECI_VSWITCH", "a,b,c,d,e,f,g,h,i,j,k", "vSwitches"},
	} {
		_, err := fromEnv("127.0.0.1", env{tc[0]: tc[1]})
		require.ErrorIs(t, err, podbridge.ErrInvalid, tc)
		assert.Regexp(t, tc[0]+"|eci: "+tc[2]+":", err.Error())
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestCredentialsFromEnv(t *testing.T) {
	_, err := fromEnv("127.0.0.1", env{"ECI_ACCESS_KEY": "", "ECI_SECRET_KEY": ""})
	require.ErrorContains(t, err, "ECI_ACCESS_KEY and ECI_SECRET_KEY", "the client looks for no credentials by itself")

	all := env{"ALIBABA_CLOUD_ACCESS_KEY_ID": "id", "ALIBABA_CLOUD_ACCESS_KEY_SECRET": "hunter2", "ALIBABA_CLOUD_SECURITY_TOKEN": "hunter3"}
	cfg, err := eciclient.ConfigFromEnv(func(name string) string { return all[name] })
	require.NoError(t, err)
	assert.Equal(t, "default", cfg.Cluster)
	creds, err := cfg.Credentials(t.Context())
	require.NoError(t, err)
	assert.Equal(t, eciclient.Credentials{AccessKeyID: "id", AccessKeySecret: "hunter2", SecurityToken: "hunter3"}, creds)
	asJSON, err := json.Marshal(creds)
	require.NoError(t, err)
	assert.NotContains(t, fmt.Sprintf("%[1]v %+[1]v %#[1]v %+[2]v %#[2]v %[3]s", creds, cfg, asJSON), "hunter")
}

// recorder is a transport that sends nothing.
type recorder struct{ urls []string }

func (r *recorder) RoundTrip(req *http.Request) (*http.Response, error) {
	r.urls = append(r.urls, req.URL.String())
	return nil, errors.Join(podbridge.ErrDenied, req.Body.Close())
}

func TestTheDefaultEndpointFollowsTheRegion(t *testing.T) {
	var seen recorder
	client, err := eciclient.New(configFor("", &http.Client{Transport: &seen}))
	require.NoError(t, err)
	_, err = client.List(t.Context())
	require.Error(t, err)
	assert.Equal(t, []string{"https://eci.cn-hangzhou.aliyuncs.com/"}, seen.urls)
}
