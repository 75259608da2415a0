// Package nomad turns a pod's plan into a HashiCorp Nomad job, and the job's state into
// an observation. It is pure; package nomadclient talks to Nomad.
//
// A pod is one job with one task group, and a container is one task. Secret values are
// in Nomad Variables, never in the job unless a finding says so. One of the Variables
// is the job's gate: no task starts until it is written, and through it the client
// starts each container when the host says so, and keeps a pod from running twice.
package nomad
