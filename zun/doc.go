// Package zun translates pods to OpenStack Zun capsules, and capsules' states back. It
// is pure; package zunclient makes the calls.
//
// A capsule can say much less than a pod. It can't replace an image's ENTRYPOINT, hold
// files or confine a process, and Zun may never show that a container has ended.
// [Translate] reports each such gap as a finding.
package zun
