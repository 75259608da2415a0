// Package nodeconformance runs Kubernetes' own [NodeConformance] tests against
// podbridge-kubelet, with real containers in the lab. See docs/node-conformance.md.
package nodeconformance
