package main

import (
	"context"

	"github.com/podbridge/podbridge/manifest"
	"github.com/podbridge/podbridge/plan"
)

// lookUpImages fetches the facts about images that a result shows to be missing. It reports
// whether it has learnt any. An image that can't be looked up gets one warning.
func (j *job) lookUpImages(pod manifest.Pod, opts plan.Options, r result) (learnt bool) {
	opts.AssumeReferences = true
	p, err := plan.New(pod.Pod, opts)
	if err != nil {
		return false
	}
	for _, c := range plan.MissingImages(p, r.Findings) {
		image := c.Image.Value
		if _, known := j.images[image]; known || j.unknownImages[image] {
			continue
		}
		facts, err := j.registries.LookUp(context.Background(), c)
		if err != nil {
			j.unknownImages[image] = true
			j.console.say("warning: %s: %s", pod.Locate(c.Image.Field.String()), err)
			continue
		}
		j.images[image], learnt = facts, true
	}
	return learnt
}
