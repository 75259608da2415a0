package layout

import (
	"strings"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

const (
	// Claim holds the ClaimKey on a volume that was made for a claim.
	Claim = "podbridge.claim"
	// ClaimUID is on a Binding, and holds the UID of the claim that has the volume.
	ClaimUID = "podbridge.claim-uid"
)

// ClaimKey returns "namespace/claim", or "" for a volume without a claim.
func ClaimKey(p *plan.Plan, v *plan.Volume) string {
	if v.Claim == nil {
		return ""
	}
	return p.Identity.Namespace + "/" + v.Claim.Name
}

// ClassVolume returns the name of the volume that a storage class gives a claim.
func ClassVolume(p *plan.Plan, claim *plan.Claim) string {
	id := podbridge.Identity{Cluster: p.Identity.Cluster, Namespace: p.Identity.Namespace, Name: claim.Name, UID: claim.UID}
	return "claim-" + id.WorkloadName(MaxPodName)
}

// Binding returns the name of the empty volume that records which claim of a name has an
// operator's volume. A volume's own labels can't change.
func Binding(volume, claimKey string) string {
	return volume + ".claim." + strings.Replace(claimKey, "/", "_", 1)
}
