package eciclient

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/distribution/reference"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/plan"
)

// Update gives containers the plan's images. ECI replaces all containers' settings at once,
// and its call for that lacks some. If anything but the images might change or be lost, the
// error is podbridge.ErrUnsupported and says what.
func (c *Client) Update(ctx context.Context, p *plan.Plan) error {
	g, err := c.get(ctx, p.Identity)
	if err != nil || !g.Duties().Has(podbridge.DutyImages) {
		return err
	}
	steps := c.creation(p)
	steps.Translate = func(p *plan.Plan) (*eci.Request, []podbridge.Finding, error) {
		return eci.TranslateUpdate(p, c.cfg.Translate, g.State)
	}
	req, _, err := steps.Prepare(p)
	if err != nil {
		return err
	}
	spec := req.Spec()
	planned := (&eci.State{Tags: spec.Tag}).Duties()
	if !planned.Has(podbridge.DutyImages) {
		return nil
	}
	for _, want := range spec.InitContainer {
		// One that has finished is not run again, on a kubelet either.
		if have, _ := g.container(want.Name); have.Image != want.Image && have.CurrentState.State != "Terminated" {
			return cannotUpdate("ECI restarts the whole pod for a new image of the init container %q", want.Name)
		}
	}
	if !slices.ContainsFunc(spec.Container, g.needsImage) {
		return nil
	}
	if planned != g.Duties() {
		return cannotUpdate("the node's settings have changed who runs the pod's probes")
	}
	if err := checkNothingIsLost(&g, &spec); err != nil {
		return err
	}
	if err := c.checkNothingElseChanges(ctx, &g, &spec); err != nil {
		return err
	}

	_, err = c.send(ctx, call{actionUpdate, updateParams(g.ID, req), scrubber(p, req)})
	switch {
	case hasCode(err, "NoNeedUpdate"):
		return nil
	case hasCode(err, "IncorrectStatus"):
		return podbridge.Errorf(podbridge.ErrTransient, "%w", err)
	}
	return err
}

func cannotUpdate(why string, args ...any) error {
	return podbridge.Errorf(podbridge.ErrUnsupported, "eci: the image can't be changed, since "+why+"; re-create the pod", args...)
}

func (g *group) needsImage(want eci.ContainerSpec) bool {
	have, _ := g.container(want.Name) // One that is missing has no image.
	return have.Image != want.Image
}

// checkNothingIsLost looks for the settings that UpdateContainerGroup has no parameter for.
func checkNothingIsLost(g *group, spec *eci.GroupSpec) error {
	for _, c := range spec.Container {
		var lost string
		switch {
		case c.EnvironmentVarHide:
			lost = "the hiding of its secret env"
		case c.SecurityContextPrivileged:
			lost = "privileged"
		case c.SecurityContextRunAsGroup != nil:
			lost = "runAsGroup"
		case c.SecurityContextRunAsNonRoot && c.SecurityContext.RunAsUser == nil:
			lost = "runAsNonRoot"
		case c.TerminationMessagePath != v1.TerminationMessagePathDefault || c.TerminationMessagePolicy != "":
			lost = "its termination message settings"
		}
		if lost != "" {
			return cannotUpdate("container %q might lose %s", c.Name, lost)
		}
		registry := registryOf(c.Image)
		needsLogin := slices.ContainsFunc(spec.ImageRegistryCredential, func(l eci.RegistryCredential) bool { return l.Server == registry })
		hasLogin := slices.ContainsFunc(slices.Concat(g.InitContainers, g.Containers), func(c eci.Container) bool { return registryOf(c.Image) == registry })
		if needsLogin && !hasLogin {
			return cannotUpdate("ECI restarts the whole pod for a login to %s", registry)
		}
	}
	return nil
}

func registryOf(image string) string {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return ""
	}
	return reference.Domain(named)
}

// shownContainer has the settings of a running container that a later plan may differ in.
type shownContainer struct {
	Name            string
	CPU             float64 `json:"Cpu"`
	Memory          float64
	EnvironmentVars []eci.EnvironmentVar
	ReadinessProbe  struct{ PeriodSeconds int64 }
}

// checkNothingElseChanges compares the plan with what runs. A container whose env has changed
// at its source would restart, though a kubelet leaves it alone until its own image changes.
func (c *Client) checkNothingElseChanges(ctx context.Context, g *group, spec *eci.GroupSpec) error {
	page, err := do[struct {
		ContainerGroups []struct{ Containers []shownContainer }
	}](ctx, c, call{action: actionDescribe, params: byIDs(g.ID)})
	if err != nil {
		return err
	}
	if len(page.ContainerGroups) != 1 {
		return podbridge.Errorf(podbridge.ErrTransient, "eci: ECI does not show the container group of pod %s", g.identity)
	}
	shown := page.ContainerGroups[0].Containers
	for _, want := range spec.Container {
		i := slices.IndexFunc(shown, func(c shownContainer) bool { return c.Name == want.Name })
		switch {
		case i < 0:
			return cannotUpdate("the container group has no container %q", want.Name)
		case limitsDiffer(shown[i].CPU, want.CPU), limitsDiffer(shown[i].Memory, want.Memory):
			return cannotUpdate("container %q would also be resized", want.Name)
		case !g.needsImage(want) && !maps.Equal(envOf(shown[i].EnvironmentVars), envOf(want.EnvironmentVar)):
			return cannotUpdate("container %q would restart too, as its env has changed", want.Name)
		case !g.needsImage(want) && want.ReadinessProbe != nil && shown[i].ReadinessProbe.PeriodSeconds == 0:
			// Earlier releases sent no probe for a startup probe alone.
			return cannotUpdate("container %q would restart too, as it would get a probe", want.Name)
		}
	}
	return nil
}

// limitsDiffer allows for ECI's single precision, and for what it shows in place of no limit.
func limitsDiffer(shown, want float64) bool { return want != 0 && math.Abs(shown-want) > want*1e-4 }

func envOf(vars []eci.EnvironmentVar) map[string]string {
	env := make(map[string]string, len(vars))
	for _, v := range vars {
		env[v.Key] = v.Value
	}
	return env
}

// updateParams returns the whole list of containers, since ECI replaces that even in an
// incremental update.
func updateParams(groupID string, req *eci.Request) map[string]string {
	params := map[string]string{"ContainerGroupId": groupID, "UpdateType": "IncrementalUpdate"}
	for name, value := range req.Params() {
		harmless := strings.HasSuffix(name, ".TerminationMessagePath") || strings.HasSuffix(name, ".SecurityContextRunAsNonRoot")
		if strings.HasPrefix(name, "Container.") && !harmless {
			params[strings.Replace(name, "PostStartHandlerHttpGetHttpHeader.", "PostStartHandlerHttpGetHttpHeaders.", 1)] = value
		}
	}
	return params
}
