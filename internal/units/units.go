// Package units rounds and prints amounts, the same way for every back end.
package units

import (
	"math"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Sizes in bytes.
const (
	KiB int64 = 1 << 10
	MiB int64 = 1 << 20
	GiB int64 = 1 << 30
)

// Steps returns how many steps it takes to hold amount, and whether they hold it
// exactly. Amounts round up, so that a container gets no less than it was promised.
func Steps(amount, step int64) (steps int64, exact bool) {
	if amount%step > 0 {
		return amount/step + 1, false
	}
	return amount / step, amount%step == 0
}

// Add returns the sum of two amounts that are not negative, or the largest int64 if
// that is less.
func Add(a, b int64) int64 {
	if a > math.MaxInt64-b {
		return math.MaxInt64
	}
	return a + b
}

// Bytes prints a size as a manifest would: "128Mi".
func Bytes(n int64) string {
	if n%KiB != 0 {
		return resource.NewQuantity(n, resource.DecimalSI).String()
	}
	return resource.NewQuantity(n, resource.BinarySI).String()
}

// CPU prints millicores as a manifest would: "250m", "2".
func CPU(milli int64) string {
	return resource.NewMilliQuantity(milli, resource.DecimalSI).String()
}
