// Package conformance tests a back end, whether it is one of podbridge's or yours.
// It imports no back end.
//
//   - [Fixtures] are small pods, each with what a kubelet would run.
//   - [ReadBack] holds a translator's requests to the fixtures, and to what a real
//     kubelet ran in the [Recordings].
//   - [GoldenRequests], [GoldenManifests], [GoldenStatuses] and [Golden] compare
//     what a translator makes with files kept in the repository.
//   - [Walk] sets every field of a pod's spec in turn, and fails if a translator
//     passes over one in silence.
//   - [Lifecycle] takes a backend.Backend from create to delete.
//
// With PODBRIDGE_UPDATE=1 in the environment, the Golden functions write their
// files instead of comparing them, and remove those that no case accounts for.
package conformance
