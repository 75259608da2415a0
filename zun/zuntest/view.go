package zuntest

import (
	"fmt"
	"net/http"
	"net/netip"
	"strconv"
	"time"
)

// view is the capsule as the API shows it to a user who is no administrator.
func (r *row) view(c call) object {
	inits, apps := []object{}, []object{}
	var cpu, initCPU float64
	var memory, initMemory int
	for _, ctr := range r.Containers {
		if ctr.Init {
			inits = append(inits, r.viewContainer(ctr))
			initCPU, initMemory = max(initCPU, ctr.CPU), max(initMemory, ctr.MemoryMiB)
		} else {
			apps = append(apps, r.viewContainer(ctr))
			cpu, memory = cpu+ctr.CPU, memory+ctr.MemoryMiB
		}
	}
	layout := time.DateTime
	if c.Method == http.MethodPost {
		layout += ".000000"
	}
	v := object{
		"uuid": r.UUID, "user_id": UserID, "project_id": ProjectID,
		"links":  []object{{"rel": "self", "href": origin(c.Request) + "/v1/capsules/" + r.UUID}},
		"status": r.Status, "status_reason": orNull(r.reason),
		"created_at": stamp(r.created, layout), "updated_at": stamp(r.updated, layout),
		"annotations": r.annotations, "addresses": r.addresses(c),
		"init_containers": inits, "containers": apps,
		"cpu": nil, "memory": nil,
	}
	if r.sized {
		v["cpu"], v["memory"] = max(cpu, initCPU), strconv.Itoa(max(memory, initMemory))
	}
	policy := r.restartPolicy(false)
	if c.minor < 32 {
		v["meta_name"], v["meta_labels"], v["restart_policy"] = orNull(r.Name), r.Labels, policy["Name"]
	} else {
		v["name"], v["labels"], v["restart_policy"] = orNull(r.Name), r.Labels, policy
	}
	return v
}

func (r *row) viewContainer(c Container) object {
	v := object{
		"uuid": c.uuid, "name": c.generatedName, "image": c.Image,
		"command": append([]string{}, c.Args...), "entrypoint": []string{}, "environment": c.Env,
		"workdir": orNull(c.WorkDir), "ports": c.ports, "interactive": c.stdin, "tty": c.tty,
		"status": c.Status, "status_detail": orNull(c.detail), "status_reason": nil, "task_state": nil,
		"created_at": stamp(r.created, time.DateTime), "updated_at": stamp(c.updated, time.DateTime),
		"restart_policy": r.restartPolicy(r.Containers[0].Init), "addresses": object{}, "labels": object{},
		"cpu": orNull(c.CPU), "memory": nil,
	}
	if c.MemoryMiB > 0 {
		v["memory"] = strconv.Itoa(c.MemoryMiB)
	}
	return v
}

func (r *row) restartPolicy(afterInit bool) object {
	name, tries := "always", "0"
	switch {
	case r.RestartPolicy == "Never":
		name = "no"
	case r.RestartPolicy == "OnFailure":
		name = "on-failure"
	case afterInit:
		name, tries = "on-failure", "10"
	}
	return object{"Name": name, "MaximumRetryCount": tries}
}

func (r *row) addresses(c call) any {
	if !r.networked {
		return nil
	}
	return c.addresses(r.id, r.UUID)
}

func (c call) addresses(id int, uuid string) object {
	address := func(version int, ip string) object {
		return object{"version": version, "addr": ip, "port": uuid, "subnet_id": uuid, "preserve_on_delete": false}
	}
	v4 := netip.AddrFrom4([4]byte{10, byte(id >> 16), byte(id >> 8), byte(id)})
	all := []object{address(6, fmt.Sprintf("fd00::1:%x", uint16(id))), address(4, v4.String())}
	if c.address != "" {
		all = []object{address(4, c.address)}
	}
	return object{"5e1f0000-0000-4000-8000-000000000004": all}
}

func stamp(t time.Time, layout string) any {
	if t.IsZero() {
		return nil
	}
	return t.UTC().Format(layout)
}

func orNull[T comparable](v T) any {
	var zero T
	if v == zero {
		return nil
	}
	return v
}
