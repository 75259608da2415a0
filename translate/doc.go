// Package translate has one call from a pod to a back end's
// request, and one from the back end's state to the pod's status. It is pure, so a test
// needs no account and no network.
//
// Each PodTo function returns the request, the findings, and an error if the pod is
// refused or a reference is missing. Findings come with an error too. Zero values work
// for the configuration and the options, and so does a pod that no API server has seen.
//
// Each ToPodStatus function reads pod.Status as the previous status.
//
// This package links every back end's SDK. A program that needs just one calls
// [plan.Translate] with that back end's Translate, and [status.Compute] with its Observe.
package translate
