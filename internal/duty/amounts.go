package duty

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// amounts are requests and limits, sorted. They take a fifth of the memory of the two maps
// in a v1.ResourceRequirements, and every container keeps them.
type amounts []amount

type amount struct {
	// name is the resource's, after "requests." or "limits.".
	name  string
	value string
}

const requests, limits = "requests.", "limits."

// amountsOf takes nil for none.
func amountsOf(r *v1.ResourceRequirements) amounts {
	if r == nil {
		return nil
	}
	all := make(amounts, 0, len(r.Requests)+len(r.Limits))
	for name, value := range r.Requests {
		all = append(all, amount{requests + string(name), value.String()})
	}
	for name, value := range r.Limits {
		all = append(all, amount{limits + string(name), value.String()})
	}
	slices.SortFunc(all, func(a, b amount) int { return cmp.Compare(a.name, b.name) })
	return all
}

func (a amount) quantity() resource.Quantity {
	// The text is a Quantity's own, so it parses.
	q, _ := resource.ParseQuantity(a.value)
	return q
}

func (a amounts) equal(other amounts) bool {
	return slices.EqualFunc(a, other, func(x, y amount) bool { return x == y || x.name == y.name && x.quantity().Equal(y.quantity()) })
}

// of returns the request and the limit of one resource.
func (a amounts) of(name v1.ResourceName) amounts {
	return slices.DeleteFunc(slices.Clone(a), func(x amount) bool {
		return x.name != requests+string(name) && x.name != limits+string(name)
	})
}

// overlaid returns the amounts, each replaced by the other's where that has one.
func (a amounts) overlaid(other amounts) amounts {
	a = slices.Clone(a)
	for i := range a {
		if j := slices.IndexFunc(other, func(x amount) bool { return x.name == a[i].name }); j >= 0 {
			a[i] = other[j]
		}
	}
	return a
}

// putInto replaces the requests and limits of r.
func (a amounts) putInto(r *v1.ResourceRequirements) {
	r.Requests, r.Limits = v1.ResourceList{}, v1.ResourceList{}
	for _, x := range a {
		if name, ok := strings.CutPrefix(x.name, requests); ok {
			r.Requests[v1.ResourceName(name)] = x.quantity()
		} else {
			r.Limits[v1.ResourceName(strings.TrimPrefix(x.name, limits))] = x.quantity()
		}
	}
}

func (a amounts) String() string { return fmt.Sprint([]amount(a)) }
