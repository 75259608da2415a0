package ecitest

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// The limits on config files, in their most lenient reading: decoded bytes,
// and a total for each volume.
const (
	maxFileBytes   = 32 << 10
	maxVolumeBytes = 60 << 10
)

// firstCreate is what a ClientToken was first used for.
type firstCreate struct {
	digest  [sha256.Size]byte
	groupID string
}

func (s *Server) create(p params) (answer, *apiError) {
	form := p.encode()
	digest, token := sha256.Sum256([]byte(form)), strings.Clone(p["ClientToken"])
	if first, ok := s.tokens[token]; ok {
		if first.digest != digest {
			return nil, invalid("IdempotentParameterMismatch", "The client token was used with other parameters.")
		}
		return answer{"ContainerGroupId": first.groupID}, nil
	}
	for _, check := range []func(params) *apiError{checkGroup, checkVolumes, checkContainers, s.checkCPUQuota} {
		if err := check(p); err != nil {
			return nil, err
		}
	}
	g := s.newGroup(form)
	if token != "" {
		s.tokens[token] = firstCreate{digest, g.ContainerGroupID}
	}
	if s.opts.AutoRun {
		g.run(s.now())
	}
	return answer{"ContainerGroupId": g.ContainerGroupID}, nil
}

func checkGroup(p params) *apiError {
	required := []string{"ContainerGroupName", "Container.1.Name"}
	if p["SpotStrategy"] == "SpotWithPriceLimit" {
		required = append(required, "SpotPriceLimit")
	}
	for key, value := range p {
		parts := strings.SplitN(key, ".", 3)
		switch parts[0] {
		case "Container", "InitContainer":
			required = append(required, parts[0]+"."+parts[1]+".Name", parts[0]+"."+parts[1]+".Image")
			if parts[2] == "Gpu" && value != "0" {
				required = append(required, "InstanceType")
			}
		case "Volume":
			required = append(required, "Volume."+parts[1]+".Name", "Volume."+parts[1]+".Type")
		case "Tag":
			required = append(required, "Tag."+parts[1]+".Key")
		}
	}
	if err := p.require(required...); err != nil {
		return err
	}
	return p.distinct(p.items("Tag", ".Key"), ".Key")
}

func checkVolumes(p params) *apiError {
	volumes := p.items("Volume", ".Name")
	for _, v := range volumes {
		var err *apiError
		switch p[v+".Type"] {
		case "NFSVolume":
			err = p.require(v + ".NFSVolume.Server")
		case "FlexVolume":
			err = p.require(v + ".FlexVolume.Driver")
		case "HostPathVolume":
			err = p.require(v + ".HostPathVolume.Path")
		case "ConfigFileVolume":
			err = checkFiles(p, v+".ConfigFileVolume.ConfigFileToPath")
		}
		if err != nil {
			return err
		}
	}
	return p.distinct(volumes, ".Name")
}

func checkFiles(p params, list string) *apiError {
	files, total := p.items(list, ".Path"), 0
	for _, f := range files {
		content, _ := base64.StdEncoding.DecodeString(p[f+".Content"]) // the schema checked it
		total += len(content)
		if len(content) > maxFileBytes || total > maxVolumeBytes {
			return invalid("InvalidParameter.LengthExceeded", "The parameter %s.Content is too long.", f)
		}
	}
	return cmp.Or(p.require(list+".1.Path"), p.distinct(files, ".Path"))
}

func checkContainers(p params) *apiError {
	declared := map[string]bool{}
	for _, v := range p.items("Volume", ".Name") {
		declared[p[v+".Name"]] = true
	}
	containers := p.containers()
	for _, c := range containers {
		for _, m := range p.items(c+".VolumeMount", ".MountPath") {
			if !declared[p[m+".Name"]] {
				return invalid("InvalidParameter", "The parameter %s.Name names no volume.", m)
			}
		}
	}
	return p.distinct(containers, ".Name")
}

// containers returns the keys of the init containers and then the others.
func (p params) containers() []string {
	return slices.Concat(p.items("InitContainer", ".Name"), p.items("Container", ".Name"))
}

func (p params) require(keys ...string) *apiError {
	for _, key := range keys {
		if p[key] == "" {
			return invalid("MissingParameter", "The parameter %s is required.", key)
		}
	}
	return nil
}

func (p params) distinct(items []string, member string) *apiError {
	seen := map[string]bool{}
	for _, item := range items {
		if seen[p[item+member]] {
			return invalid("InvalidParameter.DuplicatedName", "The value of %s%s is used twice.", item, member)
		}
		seen[p[item+member]] = true
	}
	return nil
}

// newGroup stores a group. Its strings are cut from form, so that a group
// holds on to little else.
func (s *Server) newGroup(form string) *group {
	p, seq := decodeParams(form), s.store.last+1
	g := &group{seq: seq, form: form, hiddenFor: s.opts.CreateLag, changedAt: s.opts.Now(), wireGroup: wireGroup{
		ContainerGroupID:   fmt.Sprintf("eci-%020d", seq),
		ContainerGroupName: p["ContainerGroupName"],
		RegionID:           Region,
		RestartPolicy:      cmp.Or(p["RestartPolicy"], "Always"),
		Status:             "Pending",
		CreationTime:       s.now(),
		IntranetIP:         fmt.Sprintf("10.%d.%d.%d", byte(seq>>15), byte(seq>>7), seq&127+1),
	}}
	if p["Ipv6AddressCount"] != "" {
		g.IPv6Address = fmt.Sprintf("2001:db8::%x:%x", seq>>16+1, seq&0xffff)
	}
	for _, t := range p.items("Tag", ".Key") {
		g.Tags = append(g.Tags, pair{p[t+".Key"], p[t+".Value"]})
	}
	for _, v := range p.items("Volume", ".Name") {
		g.Volumes = append(g.Volumes, named{p[v+".Name"]})
	}
	for _, key := range p.containers() {
		c := container{CurrentState: state{State: waiting}}
		c.configure(p, key)
		if strings.HasPrefix(key, "Init") {
			g.InitContainers = append(g.InitContainers, c)
		} else {
			g.Containers = append(g.Containers, c)
		}
	}
	s.store.add(g)
	return g
}

// configure takes a container's settings from the parameters below key.
func (c *container) configure(p params, key string) {
	c.Name, c.Image, c.EnvironmentVars = p[key+".Name"], p[key+".Image"], nil
	c.ReadinessProbe.PeriodSeconds, c.VolumeMounts = p.number(key+".ReadinessProbe.PeriodSeconds", 0), nil
	for _, m := range p.items(key+".VolumeMount", ".Name") {
		c.VolumeMounts = append(c.VolumeMounts, named{p[m+".Name"]})
	}
	c.CPU, _ = strconv.ParseFloat(p[key+".Cpu"], 64) // 0 if absent
	c.Memory, _ = strconv.ParseFloat(p[key+".Memory"], 64)
	c.hasReadiness = p[key+".ReadinessProbe.Exec.Command.1"]+p[key+".ReadinessProbe.HttpGet.Port"]+p[key+".ReadinessProbe.TcpSocket.Port"] != ""
	for _, e := range p.items(key+".EnvironmentVar", ".Key") {
		name, value := p[e+".Key"], p[e+".Value"]
		if p[key+".EnvironmentVarHide"] != "true" {
			c.EnvironmentVars = append(c.EnvironmentVars, pair{name, value})
		}
		switch name {
		case "ECI_CONTAINER_LAUNCH_PRIORITY":
			c.priority = p.number(e+".Value", 0)
		case "ECI_CONTAINER_TYPE":
			c.sidecar = value == "sidecar"
		case "ECI_CONTAINER_IGNORE_EXIT_CODE":
			c.ignoreExitCode = value == "true"
		}
	}
}

func (s *Server) groupOf(p params) (*group, *apiError) {
	if g := s.store.byID[p["ContainerGroupId"]]; g != nil {
		return g, nil
	}
	return nil, cmp.Or(p.require("ContainerGroupId"),
		&apiError{http.StatusNotFound, "InvalidParameter.NotFound", "The container group does not exist."})
}

func (s *Server) delete(p params) (answer, *apiError) {
	g, err := s.groupOf(p)
	switch {
	case err != nil:
		return nil, err
	case s.opts.DeleteLag == 0 || p["Force"] == "true":
		s.store.remove(g)
	case g.Status == terminating:
		return nil, invalid("IncorrectStatus", "The container group is being deleted.")
	default:
		g.Status, g.shownFor, g.changedAt = terminating, s.opts.DeleteLag, s.opts.Now()
	}
	return answer{}, nil
}
