// Package released has each released commit create workloads on each back end, and requires
// that this commit adopts them, reads them and deletes them whole.
package released
