package eciclient_test

import (
	"bytes"
	"io"
	"log"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/eci/eciclient"
	"github.com/podbridge/podbridge/eci/ecitest"
	"github.com/podbridge/podbridge/plan"
)

const (
	create   = "CreateContainerGroup"
	describe = "DescribeContainerGroups"
	remove   = "DeleteContainerGroup"

	password = "p@ss w/rd+of the-db"
)

var keys = eciclient.Credentials{AccessKeyID: ecitest.AccessKeyID, AccessKeySecret: ecitest.AccessKeySecret}

func serve(t *testing.T, handler http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

func configFor(endpoint string, client *http.Client) eciclient.Config {
	return eciclient.Config{
		Cluster: "prod", Node: "virtual", Region: ecitest.Region, Endpoint: endpoint,
		Credentials: eciclient.Static(keys), Transport: client.Transport,
		Retry:     backend.RetryPolicy{MinDelay: time.Millisecond, MaxDelay: 5 * time.Millisecond},
		RateShare: math.Inf(1), PollInterval: 5 * time.Millisecond,
	}
}

// connect returns a client of a new server.
func connect(t *testing.T, handler http.Handler, changes ...func(*eciclient.Config)) *eciclient.Client {
	t.Helper()
	server := serve(t, handler)
	cfg := configFor(server.URL, server.Client())
	for _, change := range changes {
		change(&cfg)
	}
	client, err := eciclient.New(cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, client.Close()) })
	return client
}

// inProcess carries calls to a handler without a network, so that they work on a fake clock.
// Each takes 100 ms.
type inProcess struct{ http.Handler }

func (t inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	time.Sleep(50 * time.Millisecond)
	answer := httptest.NewRecorder()
	t.ServeHTTP(answer, r)
	time.Sleep(50 * time.Millisecond)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return answer.Result(), nil
}

// connectInProcess returns a client with the default delays and pace, for a fake clock.
func connectInProcess(t testing.TB, handler http.Handler, changes ...func(*eciclient.Config)) *eciclient.Client {
	t.Helper()
	cfg := eciclient.Config{
		Cluster: "prod", Node: "virtual", Region: ecitest.Region, Endpoint: "127.0.0.1",
		Credentials: eciclient.Static(keys), Transport: inProcess{handler},
	}
	for _, change := range changes {
		change(&cfg)
	}
	client, err := eciclient.New(cfg)
	require.NoError(t, err)
	return client
}

// An interceptor sees each call, and answers it or passes it on.
type interceptor func(w http.ResponseWriter, form url.Values, pass func(http.ResponseWriter))

func intercept(next http.Handler, f interceptor) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		form, _ := url.ParseQuery(string(body))
		r.Body = io.NopCloser(bytes.NewReader(body))
		f(w, form, func(w http.ResponseWriter) { next.ServeHTTP(w, r) })
	})
}

func respond(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// planOf plans a pod that reads a password from a Secret.
func planOf(t *testing.T, name string, changes ...func(*v1.Pod, *plan.Options)) *plan.Plan {
	t.Helper()
	pod, opts := podOf(name), plan.Options{Node: plan.Node{Cluster: "prod", Name: "virtual"}, Sources: sources()}
	for _, change := range changes {
		change(pod, &opts)
	}
	p, err := plan.New(pod, opts)
	require.NoError(t, err)
	return p
}

func sources() plan.Sources {
	return plan.Sources{Secrets: []*v1.Secret{{ObjectMeta: metav1.ObjectMeta{Name: "db"}, StringData: map[string]string{"PASSWORD": password}}}}
}

func podOf(name string) *v1.Pod {
	return &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID("uid-" + name[:min(len(name), 32)])},
		Spec: v1.PodSpec{RestartPolicy: v1.RestartPolicyNever, Containers: []v1.Container{{
			Name: "app", Image: "example.com/app:1",
			EnvFrom: []v1.EnvFromSource{{SecretRef: &v1.SecretEnvSource{LocalObjectReference: v1.LocalObjectReference{Name: "db"}}}},
		}}},
	}
}

func restartsAlways(pod *v1.Pod, _ *plan.Options) { pod.Spec.RestartPolicy = v1.RestartPolicyAlways }

func start(t *testing.T, client *eciclient.Client, name string, changes ...func(*v1.Pod, *plan.Options)) *plan.Plan {
	t.Helper()
	p := planOf(t, name, changes...)
	_, err := client.Create(t.Context(), p)
	require.NoError(t, err)
	return p
}
