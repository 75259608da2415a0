package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// podsAndServices returns a namespace's manifests. Each pod names one Service.
func podsAndServices(pods, services int, addressed bool) string {
	var text strings.Builder
	for i := range services {
		var address string
		if addressed {
			address = fmt.Sprintf("10.96.%d.%d", i/250, 1+i%250)
		}
		fmt.Fprintf(&text, "---\n{apiVersion: v1, kind: Service, metadata: {name: s-%d}, spec: {clusterIP: '%s', ports: [{port: 80}]}}\n", i, address)
	}
	for i := range pods {
		fmt.Fprintf(&text, "---\n{apiVersion: v1, kind: Pod, metadata: {name: p%d}, spec: {containers: [{name: c, image: a, args: [$(S_%[1]d_SERVICE_HOST)]}]}}\n", i)
	}
	return text.String()
}

// translate gives each pod all of its Services, so its findings are the reference.
func TestManyServicesGiveTheFindingsOfATranslation(t *testing.T) {
	sizes := []int{2 * manyServices}
	if os.Getenv("PODBRIDGE_LONG") == "1" {
		sizes = append(sizes, 2000, 10000) // These pass back ends' size limits.
	}
	for _, services := range sizes {
		text := podsAndServices(2, services, true)
		var records []record
		require.NoError(t, json.Unmarshal([]byte(invoke(text, "check", "-ojson", "-").stdout), &records))
		require.Len(t, records, 2*len(defaultBackends))
		for i, backend := range defaultBackends {
			var want, got []string
			for _, f := range invoke(text, "translate", "--to", backend, "-").objects(t)[1].Findings {
				if strings.Contains(f.Field, "ServiceLinks") || f.Refuses() {
					want = append(want, f.Field+" "+string(f.Code))
				}
			}
			for _, f := range records[len(defaultBackends)+i].Findings {
				if strings.Contains(f.Field, "ServiceLinks") || f.Refuses() {
					got = append(got, f.Field+" "+string(f.Code))
				}
			}
			assert.Subset(t, got, want, "%d Services on %s", services, backend)
			assert.Equal(t, len(want) == 0, len(got) == 0, "%d Services on %s: %v", services, backend, got)
		}
	}
}

func TestTheWorkOfCheckIsLinear(t *testing.T) {
	for _, addressed := range []bool{false, true} {
		allocations := func(n int) float64 {
			text := podsAndServices(n, n, addressed)
			return testing.AllocsPerRun(1, func() { require.Equal(t, exitOK, invoke(text, "check", "--to=docker", "-").code) })
		}
		assert.Less(t, allocations(400), 5*allocations(100), "with addresses: %v", addressed)
	}
}

func BenchmarkCheckPodsAndServices(b *testing.B) {
	for _, addressed := range []bool{false, true} {
		for _, n := range []int{100, 1000, 10000} {
			b.Run(fmt.Sprintf("addresses=%v/each=%d", addressed, n), func(b *testing.B) {
				text := podsAndServices(n, n, addressed)
				for b.Loop() {
					require.NotEqual(b, exitTrouble, invoke(text, "check", "-").code)
				}
			})
		}
	}
}
