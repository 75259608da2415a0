// Package golden shows a user's own golden test: it pins what Alibaba Cloud's ECI is
// asked to run for a team's workloads. It needs no account and no network.
//
// Put a manifest in testdata, run "PODBRIDGE_UPDATE=1 go test", and read the .golden
// file that appears beside it. From then on the test fails when an edit or an upgrade
// changes the request or the findings.
package golden
