// Package zun translates pods to OpenStack Zun's two kinds of workload, and their states
// back. It is pure; package zunclient makes the calls.
//
// [TranslatePlain] makes a plain container of a pod that has one container. That has the
// pod's exact command and files, and shows its exit code and log.
//
// [Translate] makes a capsule, which can hold several containers but can say much less.
// It can't replace an image's ENTRYPOINT or hold files, and Zun may never show that one
// of its containers has ended. Both report each gap as a finding.
//
// [TranslatePod] chooses between the two as a node does.
package zun
