// Package nodeconformance runs Kubernetes' own tests against podbridge-kubelet, with real containers: the [NodeConformance]
// tests in the lab, and the [Conformance] tests in the lab's cluster. See docs/node-conformance.md.
package nodeconformance
