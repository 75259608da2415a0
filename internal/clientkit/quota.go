package clientkit

import (
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podbridge/podbridge"
)

// QuotaFromEnv reads the amounts of resources from the variables that they are mapped to. One
// whose variable is empty is left out.
func QuotaFromEnv(getenv func(string) string, variables map[v1.ResourceName]string) (v1.ResourceList, error) {
	quota := v1.ResourceList{}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		// A value that comes from a Secret often ends in a newline.
		text := strings.TrimSpace(getenv(variables[name]))
		if text == "" {
			continue
		}
		amount, err := resource.ParseQuantity(text)
		if err != nil || amount.Sign() < 0 {
			return nil, podbridge.Errorf(podbridge.ErrInvalid, "%s must be a quantity such as 100 or 4Ti, not %q", variables[name], text)
		}
		quota[name] = amount
	}
	return quota, nil
}
