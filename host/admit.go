package host

import (
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge"
)

// admit returns the findings on a pod that come from the cluster around it.
func (p *Provider) admit(ctx context.Context, pod *v1.Pod) ([]podbridge.Finding, error) {
	joins, err := p.network.admit()
	if err != nil {
		return nil, err
	}
	return p.clusterFindings(ctx, pod, joins)
}

// admitToBroker returns an error for a pod that a web broker must not get, since it may know
// nothing of the cluster. The error is no ErrRefused, which could fail a pod that the broker has.
func (p *Provider) admitToBroker(ctx context.Context, pod *v1.Pod) error {
	findings, err := p.clusterFindings(ctx, pod, false)
	if err != nil {
		return err
	}
	if _, err := p.cfg.Provider.Policy.Apply(findings); err != nil {
		return errors.New(err.Error())
	}
	return nil
}

// clusterFindings leaves NetworkPolicies out for a pod that joins the pod network.
func (p *Provider) clusterFindings(ctx context.Context, pod *v1.Pod, joins bool) ([]podbridge.Finding, error) {
	var findings []podbridge.Finding
	if !joins {
		findings = p.policies.admit(pod)
	}
	taint, err := p.unnamedTaint(ctx, pod)
	if taint != "" {
		findings = append(findings, podbridge.Finding{
			Field: "spec.tolerations", Code: podbridge.CodeUnsupported, Severity: podbridge.Refused, Scope: podbridge.ScopePod,
			Message: fmt.Sprintf("This DaemonSet does not name the node's taint, so it is taken to be for ordinary machines. "+
				"Give it a toleration with the key %q, or keep it off this node with a node affinity.", taint),
		})
	}
	return findings, err
}

// unnamedTaint returns the key of a taint of ours that is on the node, if the pod is a
// DaemonSet's and names none of them. Node agents tolerate every taint without meaning ours.
func (p *Provider) unnamedTaint(ctx context.Context, pod *v1.Pod) (key string, _ error) {
	if owner := metav1.GetControllerOfNoCopy(pod); owner == nil || owner.Kind != "DaemonSet" {
		return "", nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	taints := p.cfg.Taints
	if node, err := p.client.CoreV1().Nodes().Get(ctx, p.cfg.nodeName(), metav1.GetOptions{}); err == nil {
		taints = node.Spec.Taints
	} else if !apierrors.IsNotFound(err) {
		return "", podbridge.Errorf(podbridge.ErrTransient, "reading the node's taints: %w", err)
	}
	for _, taint := range taints {
		ours := taint.Key == TaintKey || slices.ContainsFunc(p.cfg.Taints, func(t v1.Taint) bool { return t.Key == taint.Key })
		switch {
		case !ours || taint.Effect == v1.TaintEffectPreferNoSchedule:
		case slices.ContainsFunc(pod.Spec.Tolerations, func(t v1.Toleration) bool { return t.Key == taint.Key }):
			return "", nil
		default:
			key = taint.Key
		}
	}
	return key, nil
}
