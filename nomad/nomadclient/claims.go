package nomadclient

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/plan"
)

// A volume that is named after its claim could serve two: a-b/c and a/b-c, or a claim that was
// deleted and its successor. So a Variable gives each such volume to the first claim that uses it.

// reserveVolumes gives a later claim a docker volume of another name. Other volumes are the
// operator's to make, so the pod waits.
func (c *Client) reserveVolumes(ctx context.Context, p *plan.Plan, job *api.Job) error {
	for _, v := range p.Volumes {
		volume := job.Meta[podjob.MetaClaim+v.Name]
		if volume == "" {
			continue
		}
		claim := map[string]string{"volume": volume, "namespace": p.Identity.Namespace, "claim": v.Claim.Name, "uid": string(v.Claim.UID)}
		var reserved bool
		err := retry.Poll(ctx, polling, func(ctx context.Context) (done bool, err error) {
			reserved, err = c.reserve(ctx, claim)
			return !errors.Is(err, errConflict), ignoreConflict(err)
		})
		switch source, isDocker := strings.CutPrefix(volume, "docker/"); {
		case err != nil:
			return err
		case reserved:
		case isDocker:
			renameVolume(job, source, source+"-"+podjob.Digest(claim["namespace"]+"/"+claim["claim"]+"/"+claim["uid"]))
		default:
			return waitFor("FailedMount", "nomad: the volume %s holds the data of another claim than %s; to hand it over, purge the Variable %s",
				volume, v.Claim.Name, podjob.VolumeOwnerPath(volume))
		}
	}
	return nil
}

// reserve reports whether the volume is the claim's. What the Variable leaves empty is not known,
// and fits any claim.
func (c *Client) reserve(ctx context.Context, claim map[string]string) (bool, error) {
	at := podjob.VolumeOwnerPath(claim["volume"])
	owner, err := c.variable(ctx, at)
	if err != nil {
		return false, err
	}
	if owner == nil {
		namespace, err := c.earlierUser(ctx, claim)
		if err != nil {
			return false, err
		}
		owner = &api.Variable{Path: at, Items: map[string]string{"volume": claim["volume"], "namespace": namespace}}
	}
	fits := true
	for key, value := range owner.Items {
		fits = fits && (value == "" || value == claim[key])
	}
	if owner.ModifyIndex != 0 && (!fits || maps.Equal(owner.Items, claim)) {
		return fits, nil
	}
	if fits {
		owner.Items = claim
	}
	return fits, c.api.run(ctx, putUnlessChanged(owner, nil))
}

// earlierUser returns another namespace whose pod has had the volume since before there were such
// Variables, if the node has one.
func (c *Client) earlierUser(ctx context.Context, claim map[string]string) (string, error) {
	_, source, _ := strings.Cut(claim["volume"], "/")
	stubs, err := c.jobs(ctx, c.prefix+"-")
	for _, stub := range stubs {
		id, ok := podbridge.IdentityFromLabels(stub.Meta)
		if !ok || podjob.Duties(stub.Meta).Has(podbridge.DutyOrder) || id.Namespace == claim["namespace"] || !strings.Contains(source, id.Namespace) {
			continue
		}
		job, err := c.wholeJob(ctx, stub.ID)
		if err != nil {
			return "", podbridge.Errorf(podbridge.ErrTransient, "%s", err.Error())
		}
		// The name is a group's volume or a task's mount. What came as JSON always marshals.
		if groups, _ := json.Marshal(job.TaskGroups); bytes.Contains(groups, []byte(strconv.Quote(source))) {
			return id.Namespace, nil
		}
	}
	return "", err
}

func renameVolume(job *api.Job, from, to string) {
	for _, task := range containerTasks(job) {
		mounts, _ := task.Config["mount"].([]map[string]any)
		for _, mount := range mounts {
			if mount["type"] == "volume" && mount["source"] == from {
				mount["source"] = to
			}
		}
	}
}
