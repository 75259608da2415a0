package conformance

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// Translator turns a pod into a back end's request, as the PodTo functions of package
// translate do. This package sees a request through its JSON. If that hides secrets,
// give the request a method "Reveal() R" that returns a copy whose JSON shows them.
type Translator[R any] func(*v1.Pod, plan.Options) (R, []podbridge.Finding, error)

// Adapt returns the Translator that plans a pod and hands the plan to translate.
func Adapt[C, R any](translate func(*plan.Plan, C) (*R, []podbridge.Finding, error), cfg C) Translator[*R] {
	return func(pod *v1.Pod, opts plan.Options) (*R, []podbridge.Finding, error) {
		return plan.Translate(pod, opts, cfg, translate)
	}
}

// An outcome is what a translator made of one pod.
type outcome struct {
	// request is as the translator gave it, and revealed is its parsed JSON with the
	// secrets shown. Both are nil if the pod was refused.
	request, revealed any
	// hides is set if the request has a Reveal method.
	hides    bool
	findings []podbridge.Finding
	refusal  podbridge.Kind
	err      error
}

// run translates once. A refusal is an outcome; any other error is returned.
func (tr Translator[R]) run(pod *v1.Pod, opts plan.Options) (outcome, error) {
	request, findings, err := tr(pod, opts)
	out := outcome{findings: findings, refusal: podbridge.KindOf(err), err: err}
	refused := slices.ContainsFunc(findings, podbridge.Finding.Refuses)
	switch {
	case err != nil && out.refusal != podbridge.ErrRefused && out.refusal != podbridge.ErrMissingReference:
		return out, fmt.Errorf("the translator failed, and not with a refusal: %w", err)
	case err != nil && !refused:
		return out, fmt.Errorf("the pod is refused, and no finding says why: %w", err)
	case err == nil && refused:
		return out, errors.New("a finding refuses the pod, and there is no error")
	case refused:
		return out, nil
	}
	if value := reflect.ValueOf(request); !value.IsValid() || value.Kind() == reflect.Pointer && value.IsNil() {
		return out, errors.New("there is neither a request nor an error")
	}
	out.request = request
	if r, ok := out.request.(interface{ Reveal() R }); ok {
		request, out.hides = r.Reveal(), true
	}
	out.revealed, err = asJSON(request)
	return out, err
}

// check is run, and also holds the translator to what it promises for any pod.
func (tr Translator[R]) check(pod *v1.Pod, opts plan.Options) (outcome, error) {
	inputs := func() string { return compact([]any{pod, opts.Sources, opts.Node}) }
	before := inputs()
	out, err := tr.run(pod, opts)
	if err != nil {
		return out, err
	}
	if inputs() != before {
		return out, errors.New("the translator changed its input")
	}
	// Go iterates a small map from a random offset, so one more run would often agree by chance.
	for range 8 {
		again, err := tr.run(pod, opts)
		if err != nil {
			return out, err
		}
		if !reflect.DeepEqual(out.revealed, again.revealed) || !slices.Equal(out.findings, again.findings) {
			return out, errors.New("the same pod gave two different results")
		}
	}
	var errs []error
	for _, f := range out.findings {
		errs = append(errs, checkFinding(f))
	}
	return out, errors.Join(errs...)
}

func checkFinding(f podbridge.Finding) error {
	if f.Code == "" || strings.TrimSpace(f.Message) == "" || Verdict(f.Severity).rank() <= 0 {
		return fmt.Errorf("a finding lacks its code, severity or message: %v", f)
	}
	if (podbridge.Policy{Allow: []string{f.Field}}).Validate() != nil {
		return fmt.Errorf("a finding names no field of a pod: %v", f)
	}
	return nil
}

func asJSON(value any) (any, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return parseJSON(data)
}
