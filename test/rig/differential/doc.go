// Package differential gives one pod to a real kubelet, to Docker and to Nomad, in the lab. A
// difference from the kubelet that no finding names fails the test. The kubelet's answers are
// kept in conformance/recordings. The pods in testdata/stories are followed from step to step,
// through a change or a restart, and their answers lie beside them. See docs/lab.md.
//
// The test does not see:
//
//   - Pull secrets, since the fixtures' images are replaced by the reporter's.
//   - GPUs and NFS, and the resolver file of a pod that has the node's.
//   - What changes after a pod has settled, apart from the stories.
//   - Times, IDs and tokens, and the annotations that a kubelet adds for itself.
//   - The status.reason of a Pending pod, which a kubelet leaves empty.
//   - A directory that is only there as another container's subPath or mount point.
//   - The write, sticky and set-group-ID bits of a directory that can't be written, and
//     whether /dev/shm is noexec.
//   - Other runtimes' defaults. containerd is set to allow low ports and ping, as Docker and
//     containerd 2 do.
package differential
