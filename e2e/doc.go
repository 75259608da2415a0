// Package e2e tests the kubelet as its users meet it: through kubectl, with a real API
// server on one side, and on the other a real Nomad agent, the lab's Docker engine, or the
// stand-in for another back end. Run the tests with `make e2e` and `make e2e-containers`.
package e2e
