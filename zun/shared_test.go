package zun_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/test/rig/outside"
	"github.com/podbridge/podbridge/zun"
)

// schemaCheck returns a check against Zun's own schema. Zun does not validate init
// containers, so they are checked again in the others' place.
func schemaCheck(t *testing.T) func(req *zun.Request, name string) {
	schema, err := jsonschema.NewCompiler().Compile(outside.Path(t, "facts/zun-capsule.schema.json"))
	require.NoError(t, err)
	validate := func(req *zun.Request) error {
		doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(marshal(t, req)))
		require.NoError(t, err)
		return schema.Validate(doc)
	}
	require.Error(t, validate(&zun.Request{}), "the schema rejects something")
	return func(req *zun.Request, name string) {
		wire := req.Reveal()
		assert.NoError(t, validate(wire), name)
		if spec := &wire.Template.Spec; len(spec.InitContainers) > 0 {
			spec.Containers = spec.InitContainers
			assert.NoError(t, validate(wire), name)
		}
	}
}

var allowAll = podbridge.Policy{Decide: func(podbridge.Finding) podbridge.Decision { return podbridge.Allow }}

func TestCorpus(t *testing.T) {
	check := schemaCheck(t)
	pods := outside.Corpus(t)
	accepted, refusals := 0, map[string]int{}
	for _, p := range pods {
		name := filepath.Base(p.Position.File)
		req, findings, err := plan.Translate(p.Pod, plan.Options{Sources: p.Sources}, zun.Config{}, zun.Translate)
		if err == nil {
			accepted++
			check(req, name)
			continue
		}
		waivers := map[string]bool{}
		for _, f := range findings {
			if f.Refuses() {
				assert.Contains(t, []podbridge.Code{podbridge.CodeUnsupported, podbridge.CodeNotConfigured, podbridge.CodeMissingReference}, f.Code, "%s: %s", name, f)
				waivers[f.Waiver()] = true
			}
		}
		assert.NotEmpty(t, waivers, "%s: %v", name, err)
		for waiver := range waivers {
			refusals[waiver]++
		}
		// With every refusal waived, what is left is still a request that Zun takes.
		for _, cfg := range []zun.Config{{}, {Driver: zun.Docker, EmptyDirGiB: 1}} {
			req, _, err = plan.Translate(p.Pod, plan.Options{Sources: p.Sources, Policy: allowAll, AssumeReferences: true}, cfg, zun.Translate)
			require.NoError(t, err, name)
			check(req, name)
		}
	}
	t.Logf("%d of %d accepted; pods refused, by field: %v", accepted, len(pods), refusals)
	assert.Positive(t, accepted)
}

func TestFixturesMatchZunsSchema(t *testing.T) {
	check := schemaCheck(t)
	for _, f := range conformance.Fixtures() {
		f.Options.Policy = allowAll
		if req, _, err := plan.Translate(f.Pod, f.Options, permissive, zun.Translate); f.Want.Missing+f.Want.Invalid == "" {
			require.NoError(t, err, f.Name)
			check(req, f.Name)
		}
	}
	req, _, err := plan.Translate(podFrom(t, "{containers: [{name: a, image: a, ports: [{name: p, containerPort: 1}], volumeMounts: [{name: v, mountPath: /v}]}], volumes: [{name: v}]}"),
		plan.Options{}, permissive, zun.Translate)
	require.NoError(t, err)
	check(req, "names of one letter")
}

func TestZunsSampleAnswers(t *testing.T) {
	read := func(name string) v1.PodStatus {
		data, err := os.ReadFile(outside.Path(t, "facts/zun-samples/"+name))
		require.NoError(t, err)
		var s zun.State
		require.NoError(t, json.Unmarshal(data, &s))
		assert.Equal(t, "512", s.Memory, "a capsule that Zun has accepted has a size")
		pod := podFrom(t, app(""))
		st := toStatus(pod, s.NamedAfter(pod), time.Now())
		assert.Equal(t, "2019-05-18T21:02:12Z", st.StartTime.Format(time.RFC3339))
		return st
	}
	created, shown := read("capsule-create-resp.json"), read("capsule-show-resp.json")
	assert.Equal(t, v1.PodPending, created.Phase)
	assert.Equal(t, v1.PodRunning, shown.Phase)
	assert.Equal(t, "10.0.0.21", shown.PodIP)
	assert.Len(t, shown.PodIPs, 2)
	assert.Equal(t, "app", shown.ContainerStatuses[0].Name)
	assert.True(t, shown.ContainerStatuses[0].Ready)
}

func TestCorpusAsPlainContainers(t *testing.T) {
	pods := outside.Corpus(t)
	accepted := 0
	for _, p := range pods {
		asCheckDoes := plan.Options{Sources: p.Sources, AssumeReferences: true, LookUpImages: true}
		_, _, err := plan.Translate(p.Pod, asCheckDoes, zun.Config{}, zun.TranslatePlain)
		if err == nil {
			accepted++
		}
	}
	t.Logf("%d of %d accepted", accepted, len(pods))
	assert.GreaterOrEqual(t, accepted, 63)
}
