package clientkit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Env reads settings from variables.
type Env struct {
	Getenv func(string) string
	// Err names the first variable whose value was wrong.
	Err error
}

// Text trims the value, since one that comes from a Secret often ends in a newline.
func (e *Env) Text(name string) string { return strings.TrimSpace(e.Getenv(name)) }

// Check sets Err unless the variable's value is valid. Want says what would be.
func (e *Env) Check(valid bool, name, want string) {
	if !valid && e.Err == nil {
		e.Err = fmt.Errorf("%s must be %s, not %q", name, want, e.Text(name))
	}
}

// Bool is false for an empty variable.
func (e *Env) Bool(name string) bool {
	on, err := strconv.ParseBool(cmp.Or(e.Text(name), "false"))
	e.Check(err == nil, name, "true or false")
	return on
}

// Quota reads the amounts of resources from the variables that they are mapped to. One whose
// variable is empty is left out.
func (e *Env) Quota(variables map[v1.ResourceName]string) v1.ResourceList {
	quota := v1.ResourceList{}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if text := e.Text(variables[name]); text != "" {
			amount, err := resource.ParseQuantity(text)
			e.Check(err == nil && amount.Sign() >= 0, variables[name], "a quantity such as 100 or 4Ti")
			quota[name] = amount
		}
	}
	return quota
}
