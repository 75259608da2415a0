// Package e2e tests examples/kubelet as its users meet it: through kubectl,
// with a real API server on one side and a real Nomad agent, or the stand-in
// for another back end, on the other. Run the tests with `make e2e`.
package e2e
