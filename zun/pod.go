package zun

import (
	"encoding/json"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// PodRequest is what a node sends for a pod. Exactly one of its fields is set.
type PodRequest struct {
	Plain   *PlainRequest
	Capsule *Request
}

// TranslatePod chooses the kind of workload as a node does. A pod becomes a plain container if
// it can. One that needs a capsule is refused until the policy allows spec.restartPolicy,
// since Zun never shows that a capsule's container has ended.
func TranslatePod(p *plan.Plan, cfg Config) (*PodRequest, []podbridge.Finding, error) {
	if cfg.CapsulesOnly || len(p.InitContainers)+len(p.Containers) > 1 {
		return asCapsule(p, cfg)
	}
	plain, findings, err := TranslatePlain(p, cfg)
	if err == nil {
		return &PodRequest{Plain: plain}, findings, nil
	}
	// A capsule can do a few things that a plain container can't, such as run an image by its digest.
	if podbridge.KindOf(err) == podbridge.ErrRefused {
		if req, findings, err := asCapsule(p, cfg); podbridge.KindOf(err) != podbridge.ErrRefused {
			return req, findings, err
		}
	}
	return nil, findings, err
}

func asCapsule(p *plan.Plan, cfg Config) (*PodRequest, []podbridge.Finding, error) {
	capsule, findings, err := translateCapsule(p, cfg, (*builder).refuseFrozenStatus)
	if err != nil {
		return nil, findings, err
	}
	return &PodRequest{Capsule: capsule}, findings, nil
}

// Reveal returns a copy whose JSON shows secret values, as they go on the wire.
func (r *PodRequest) Reveal() *PodRequest {
	if r.Plain != nil {
		return &PodRequest{Plain: r.Plain.Reveal()}
	}
	return &PodRequest{Capsule: r.Capsule.Reveal()}
}

// MarshalJSON returns the JSON of the request that is set.
func (r PodRequest) MarshalJSON() ([]byte, error) {
	if r.Plain != nil {
		return json.Marshal(r.Plain)
	}
	return json.Marshal(r.Capsule)
}
