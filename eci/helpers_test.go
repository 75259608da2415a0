package eci_test

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/aliyun/alibaba-cloud-sdk-go/sdk/auth"
	"github.com/aliyun/alibaba-cloud-sdk-go/sdk/auth/credentials"
	"github.com/aliyun/alibaba-cloud-sdk-go/sdk/requests"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/eci/ecitest"
	"github.com/podbridge/podbridge/plan"
)

// deliver has a new stand-in create the group, and returns what it made of the request.
func deliver(t *testing.T, req *eci.Request, opts ecitest.Options) ecitest.Group {
	r := &requests.RpcRequest{}
	r.InitWithApiInfo("Eci", "2018-08-08", "CreateContainerGroup", "", "")
	r.QueryParams = req.Params()
	require.NoError(t, auth.Sign(r, nil, ecitest.Region, credentials.NewStaticAKCredentialsProvider(ecitest.AccessKeyID, ecitest.AccessKeySecret)))
	post := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(strings.TrimPrefix(r.BuildQueries(), "/?")))
	post.Header.Set("Content-Type", requests.Form)
	server, w := ecitest.New(opts), httptest.NewRecorder()
	server.ServeHTTP(w, post)
	require.Equal(t, http.StatusOK, w.Code, w.Body.String())
	group, err := server.Group(server.IDs("")[0])
	require.NoError(t, err)
	return group
}

type params = map[string]string

// absent is the expected value of a parameter that is not sent.
const absent = "<absent>"

// A row is a pod with one container, and what must come of it.
type row struct {
	// container and spec are YAML members to add; annotations lack their prefix.
	container, spec string
	annotations     params
	cfg             eci.Config
	opts            plan.Options

	// want holds some parameters, and is nil for a refused pod. findings are all of pod
	// scope, as "field severity code", with "c" for spec.containers[0] and "@name" for an
	// annotation.
	want     params
	findings []string
}

func (r row) pod(t *testing.T) *v1.Pod {
	pod := &v1.Pod{}
	require.NoError(t, yaml.UnmarshalStrict([]byte("{containers: [{name: app, image: 'app:1', "+r.container+"}], "+r.spec+"}"), &pod.Spec))
	pod.Name, pod.Annotations = "web", params{}
	for name, value := range r.annotations {
		pod.Annotations["k8s.aliyun.com/"+name] = value
	}
	return pod
}

func runRows(t *testing.T, rows map[string]row) {
	for name, r := range rows {
		t.Run(name, func(t *testing.T) {
			req, findings, err := plan.Translate(r.pod(t), r.opts, r.cfg, eci.Translate)
			assert.ElementsMatch(t, r.findings, podScope(findings))
			if r.want == nil {
				require.ErrorIs(t, err, podbridge.ErrRefused)
				assert.Nil(t, req)
				return
			}
			require.NoError(t, err)
			sent, got := deliver(t, req, ecitest.Options{}).Params, params{}
			for name := range r.want {
				if value, ok := sent[name]; ok {
					got[name] = value
				} else {
					got[name] = absent
				}
			}
			assert.Equal(t, r.want, got)
		})
	}
}

func podScope(findings []podbridge.Finding) []string {
	var lines []string
	for _, f := range findings {
		if f.Scope != podbridge.ScopePod {
			continue
		}
		field := strings.Replace(f.Field, "spec.containers[0]", "c", 1)
		if name, ok := strings.CutPrefix(field, "metadata.annotations[k8s.aliyun.com/"); ok {
			field = "@" + strings.TrimSuffix(name, "]")
		}
		lines = append(lines, field+" "+string(f.Severity)+" "+string(f.Code))
	}
	return lines
}

// repeat returns n items, separated by commas, in which # stands for the item's number.
func repeat(n int, item string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", strconv.Itoa(i+1))
	}
	return strings.Join(items, ",")
}
