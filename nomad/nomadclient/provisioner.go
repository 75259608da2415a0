package nomadclient

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

// A provisioned volume begins as a Variable alone. Its first pod decides which machine gets its
// directory, and the Variable names that machine before any pod's job is registered. So a volume
// without a machine holds no data, and the directory of one with a machine is never made again.

// The items of a volume's Variable.
const itemClaim, itemMachine, itemMachineName, itemDeleting = "claim", "machine", "machineName", "deleting"

var _ backend.Provisioner = (*Client)(nil)

// CheckProvisioning implements backend.Provisioner.
func (c *Client) CheckProvisioning() error {
	if cfg := &c.cfg.Translate; !cfg.AllowVolumes || cmp.Or(cfg.Driver, nomad.DriverDocker) != nomad.DriverDocker {
		return podbridge.Errorf(podbridge.ErrUnsupported, "nomad: volumes need the docker driver and the setting allowVolumes")
	}
	return nil
}

// CreateVolume implements backend.Provisioner.
func (c *Client) CreateVolume(ctx context.Context, name string, claim types.NamespacedName) error {
	if err := clientkit.CheckVolume(c, name); err != nil {
		return err
	}
	record := &api.Variable{Path: podjob.VolumePath(name), Items: api.VariableItems{itemClaim: claim.String()}}
	return ignoreConflict(c.api.run(ctx, putUnlessChanged(record, nil)))
}

// DeleteVolume implements backend.Provisioner. It fails while the volume's machine is away.
func (c *Client) DeleteVolume(ctx context.Context, name string) error {
	if err := clientkit.CheckVolume(c, name); err != nil {
		return err
	}
	unlock, err := c.lockVolumes(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	record, err := c.variable(ctx, podjob.VolumePath(name))
	if err != nil || record == nil {
		return err
	}
	user, err := c.findUser(ctx, func(job *api.JobListStub) bool { _, uses := job.Meta[podjob.MetaVolume+name]; return uses })
	if err != nil {
		return err
	} else if user != "" {
		return podbridge.Errorf(podbridge.ErrTransient, "nomad: the volume %s is in use by the pod %s", name, user)
	}
	if err := c.deregister(ctx, makerID(name), true); err != nil {
		return err
	}
	if record.Items[itemMachine] != "" {
		machine, err := c.machineOf(ctx, name, record)
		if err != nil {
			return err
		}
		// From here on no pod gets the volume, since the job that removes it may run at any time.
		record.Items[itemDeleting] = "true"
		if err := c.api.run(ctx, putVariable(record, nil)); err != nil {
			return err
		}
		if _, err := c.runVolumeJob(ctx, c.remover(name, machine)); err != nil {
			return err
		}
	}
	return c.deleteVariables(ctx, record.Path)
}

// attachVolumes constrains a pod's job to the machine that has its provisioned volumes, and makes
// there those that are new. Its caller registers the job before it unlocks them.
func (c *Client) attachVolumes(ctx context.Context, job *api.Job) (unlock func(), err error) {
	uses := podjob.VolumeUses(job.Meta)
	if len(uses) == 0 {
		return func() {}, nil
	}
	names := slices.Sorted(maps.Keys(uses))
	if unlock, err = c.lockVolumes(ctx, names...); err != nil {
		return nil, err
	}
	if err = c.checkSubPaths(ctx, job, uses); err == nil {
		err = c.placeVolumes(ctx, job, names)
	}
	if err != nil {
		unlock()
	}
	return unlock, err
}

// checkSubPaths keeps a pod waiting while it and another could swap each other's subPaths for links.
func (c *Client) checkSubPaths(ctx context.Context, job *api.Job, uses map[string]podjob.VolumeUse) error {
	user, err := c.findUser(ctx, func(other *api.JobListStub) bool {
		for name, theirs := range podjob.VolumeUses(other.Meta) {
			if other.ID != *job.ID && (uses[name].CanReplace(theirs) || theirs.CanReplace(uses[name])) {
				return true
			}
		}
		return false
	})
	if user != "" {
		return waitFor("FailedMount", "nomad: this pod and %s share a claim, and one can write above a subPath of the other. "+
			"Nomad would follow a link there out of the volume, so this pod starts once that one has ended", user)
	}
	return err
}

func (c *Client) placeVolumes(ctx context.Context, job *api.Job, names []string) error {
	var machine string
	settle := func(name string, record *api.Variable) error {
		switch has := record.Items[itemMachine]; {
		case machine == "":
			machine = has
			job.Constrain(api.NewConstraint(machineID, "=", machine))
		case machine != has:
			return waitFor("FailedMount", "nomad: the volume %s is on the machine %s, and another of the pod's claims is not. A pod runs on one machine", name, has)
		}
		return nil
	}
	unplaced := map[string]*api.Variable{}
	for _, name := range names {
		record, err := c.variable(ctx, podjob.VolumePath(name))
		switch {
		case err != nil:
			return err
		case record == nil:
			return waitFor("FailedMount", "nomad: the Variable %s is gone, which tells what machine has the volume", podjob.VolumePath(name))
		case record.Items[itemDeleting] != "":
			return waitFor("FailedMount", "nomad: the volume %s is being deleted", name)
		case record.Items[itemMachine] == "":
			unplaced[name] = record
		default:
			_, err := c.machineOf(ctx, name, record)
			if err := cmp.Or(err, settle(name, record)); err != nil {
				return err
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unplaced)) {
		made, err := c.runVolumeJob(ctx, c.maker(name, job))
		if err != nil {
			return err
		}
		if machine != "" && made.NodeID != machine {
			return waitFor("FailedMount", "nomad: the volume %s was begun for another pod, and is made again", name)
		}
		record := unplaced[name]
		record.Items[itemMachine], record.Items[itemMachineName] = made.NodeID, made.NodeName
		if err := cmp.Or(c.api.run(ctx, putUnlessChanged(record, nil)), settle(name, record)); err != nil {
			return waitFor("FailedMount", "nomad: recording the machine of the volume %s: %s", name, err.Error())
		}
	}
	return nil
}

// machineOf returns the machine that has a volume, or an error if it takes no job now.
func (c *Client) machineOf(ctx context.Context, name string, record *api.Variable) (*api.NodeListStub, error) {
	machines, err := c.readMachines(ctx)
	if err != nil {
		return nil, err
	}
	state := "which Nomad no longer knows"
	for _, m := range machines {
		if m.ID != record.Items[itemMachine] {
			continue
		}
		if m.Status == api.NodeStatusReady && m.SchedulingEligibility == api.NodeSchedulingEligible {
			return m, nil
		}
		state = "which is " + m.Status + " and " + m.SchedulingEligibility
	}
	return nil, waitFor("FailedMount", "nomad: the volume %s is on the machine %s (%s), %s", name, record.Items[itemMachineName], record.Items[itemMachine], state)
}

// findUser returns a pod of the node whose job matches and may yet start a task, or "".
func (c *Client) findUser(ctx context.Context, matches func(*api.JobListStub) bool) (string, error) {
	jobs, err := c.jobs(ctx, c.prefix+"-")
	for _, job := range jobs {
		if !matches(job) {
			continue
		}
		allocations, err := c.allocationsOf(ctx, job.ID)
		if err != nil {
			return "", err
		}
		alloc := podjob.Allocation(job, allocations)
		if alloc == nil && !job.Stop || alloc != nil && (!podjob.Over(alloc) || podjob.Relaunches(job, alloc)) {
			id, _ := podbridge.IdentityFromLabels(job.Meta)
			return id.String(), nil
		}
	}
	return "", err
}

// lockVolumes takes sorted names. A volume belongs to one node, so no other client needs the lock.
func (c *Client) lockVolumes(ctx context.Context, names ...string) (func(), error) {
	if len(names) == 0 {
		return func() {}, nil
	}
	first, err := c.volumeLocks.Lock(ctx, podbridge.Identity{Name: names[0]})
	if err != nil {
		return nil, err
	}
	rest, err := c.lockVolumes(ctx, names[1:]...)
	if err != nil {
		first()
		return nil, err
	}
	return func() { rest(); first() }, nil
}
