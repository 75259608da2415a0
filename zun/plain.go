package zun

import (
	"cmp"
	"slices"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/units"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/zun/internal/record"
)

const (
	// maxHostname is the size of Zun's column. Its schema takes more.
	maxHostname = 63
	// maxPassword is the most bytes that fit Zun's column of 255 once they are encrypted.
	maxPassword = 127
)

// TranslatePlain is [Translate] for a plain container, which runs a pod that has one
// container and no init containers.
func TranslatePlain(p *plan.Plan, cfg Config) (*PlainRequest, []podbridge.Finding, error) {
	if err := cfg.Validate(); err != nil {
		return nil, nil, err
	}
	cfg = cfg.withDefaults()
	cfg.Driver = Docker // Plain containers run on Docker, whatever runs capsules.
	b := newBuilder("plain Zun container", p, cfg, plainDuties(p, &cfg))
	b.explainDuties(p.Containers[0])
	c := b.plan.Containers[0]
	b.Done(c.Field)
	for _, other := range slices.Concat(b.plan.InitContainers, b.plan.Containers[1:]) {
		b.Refuse(other.Field, podbridge.CodeUnsupported,
			"Plain Zun containers can't share a network or files, so this container would not run. A pod with several containers needs a capsule.")
	}

	req := &PlainRequest{Login: b.login(c)}
	req.Container = PlainContainer{
		AvailabilityZone: cfg.AvailabilityZone,
		CPU:              b.plainCPU(&c.Resources),
		Environment:      b.env(c),
		Hostname:         b.hostname(),
		Image:            b.image(c, nil),
		Interactive:      c.Stdin.Take(b.Tracker),
		MemoryMiB:        b.plainMemory(c),
		Name:             CapsuleName(p.Identity),
		RestartPolicy:    RestartPolicy{Name: "no"},
		SecurityGroups:   slices.Clone(cfg.SecurityGroups),
		TTY:              c.TTY.Take(b.Tracker),
		WorkDir:          b.workDir(c),
	}
	req.Container.Entrypoint, req.Container.Command = b.entrypointAndCommand(c)
	cinder := b.cinderMounts(c)
	req.Container.Mounts = slices.Concat(cinder, b.nameFiles())
	req.Uploads = b.uploads(c, cinder)
	req.Container.Labels = b.plainLabels(c, req.Uploads, len(cinder) > 0)
	if req.Login != nil {
		req.Container.Registry = req.Login.Name
	}
	if cfg.Network != "" {
		req.Container.Nets = []Net{{Network: cfg.Network}}
	}
	b.restartsInPlace(c)
	b.alwaysPull(c)
	b.profiles(&c.Security)
	if len(c.Ports) > 0 {
		b.Drop(c.Ports[0].Field.Child("containerPort").NodeScope(), podbridge.CodeIgnored,
			"Declaring a port opens nothing. The setting securityGroups, or else the project's default security group, decides who reaches a pod.")
	}

	findings, err := b.Finish()
	if err != nil {
		return nil, findings, err
	}
	return req, findings, nil
}

// entrypointAndCommand cuts a command line in two parts, neither of them empty, because
// Zun fills an empty one from the image. Docker takes the entrypoint [""] for none.
func (b *builder) entrypointAndCommand(c *plan.Container) (entrypoint, command []plan.Text) {
	argv := b.argv(c)
	switch {
	case !c.Command.Set():
		return nil, argv
	case len(argv) > 1 && argv[0].Reveal() != "":
		return argv[:1:1], argv[1:]
	case b.cfg.NetworkDriver == CNI:
		// That driver joins the two parts in a line for the shell, where "" would be the program.
		return []plan.Text{plan.PlainText("/bin/sh"), plan.PlainText("-c"), plan.PlainText(`exec "$0" "$@"`)}, argv
	}
	return []plan.Text{plan.PlainText("")}, argv
}

func (b *builder) hostname() string {
	name := b.plan.Hostname
	if len(name.Value) > maxHostname {
		b.Drop(name.Field, podbridge.CodeUnsupported, "Zun stores a host name of 63 characters at most, so it chooses one. Use a shorter name.")
		return ""
	}
	return name.Take(b.Tracker)
}

// restartsInPlace accounts for the restart policy and rules, which the host applies.
func (b *builder) restartsInPlace(c *plan.Container) {
	b.Done(b.plan.RestartPolicy.Field, c.Restart.Field, c.RestartRules.Field)
	if b.duties.Has(podbridge.DutyRestarts) {
		b.Approximate(cmp.Or(c.RestartRules.Field, c.Restart.Field), podbridge.CodeDiffers,
			"A restarted container keeps its env and the files that it wrote, and one log holds all its runs. Have the process clean up when it starts.")
	}
}

// plainCPU never leaves the amount to Zun, which would reserve a whole core.
func (b *builder) plainCPU(r *plan.Resources) float64 {
	fallback := min(max(b.plan.DefaultCPU, minMilliCPU), b.cfg.MaxCPUs*1000)
	return cmp.Or(b.cpu(r), float64(fallback)/1000)
}

// plainMemory makes up a limit for a container that sets none, since Zun needs one.
func (b *builder) plainMemory(c *plan.Container) int64 {
	r := &c.Resources
	if !r.MemoryLimit.Set() && b.plan.Resources.MemoryLimit.Set() {
		b.Done(r.MemoryRequest.Field)
		r = &b.plan.Resources // The pod's limit is that of its one container.
	}
	most := b.cfg.MaxMemoryMiB * units.MiB
	if asked := cmp.Or(r.MemoryLimit, r.MemoryRequest); asked.Value > most {
		b.Done(r.MemoryRequest.Field)
		b.Refuse(asked.Field, podbridge.CodeUnsupported,
			"Zun takes "+units.Bytes(most)+" at most, and would kill the container above that. Ask for less; if the cloud takes more, the operator can set maxMemoryMiB.")
		return b.cfg.MaxMemoryMiB
	}
	if r.MemoryLimit.Set() {
		return b.memory(r)
	}
	limit := max(r.MemoryRequest.Take(b.Tracker), cmp.Or(b.plan.DefaultMemory, defaultMemoryMiB*units.MiB), minMemoryMiB*units.MiB)
	mib, _ := units.Steps(min(limit, most), units.MiB)
	f := c.Field.Child("resources.limits").Key("memory")
	if !r.MemoryRequest.Set() {
		f = f.NodeScope()
	}
	b.Approximate(f, podbridge.CodeDefaulted,
		"Every plain Zun container has a memory limit, so one that sets none is killed above "+units.Bytes(mib*units.MiB)+". Set a limit; the operator can set defaultResources.")
	return mib
}

// login returns the first of the image's logins that Zun can store.
func (b *builder) login(c *plan.Container) *Login {
	var login *Login
	for _, one := range c.Credentials {
		user, password := one.Username.Reveal(), one.Password.Reveal()
		switch {
		case login != nil:
			b.Drop(one.Field, podbridge.CodeUnsupported, "Zun takes one login for an image, and an earlier one matches. Keep only the login that works.")
		case user == "" || password == "" || len(user) > maxName || len(password) > maxPassword:
			b.Drop(one.Field, podbridge.CodeUnsupported,
				"Zun stores a user name of 1 to 255 bytes and a password of 1 to 127, so this login is left out and the pull may fail. Use a shorter token.")
		default:
			b.Done(one.Field)
			login = &Login{Domain: one.Registry, Name: record.LoginName(b.plan.Identity), Username: one.Username, Password: one.Password}
		}
	}
	return login
}

func (b *builder) plainLabels(c *plan.Container, uploads []Upload, cinder bool) map[string]string {
	r := record.Plain{
		Container:     c.Name,
		RestartPolicy: c.Restart.Value,
		GracePeriod:   b.plan.GracePeriod.Take(b.Tracker),
		Cinder:        cinder,
		Public:        b.public,
	}
	if b.duties.Has(podbridge.DutyFiles) {
		r.Mounts = make(map[string]string, len(uploads))
		for _, u := range uploads {
			r.Mounts[u.Path] = u.Volume
		}
	}
	labels := b.commonLabels()
	r.AddTo(labels)
	size := 0
	for key, value := range labels {
		size += storedSize(key) + storedSize(value)
	}
	if size > maxStored {
		b.Refuse(c.Field.Child("volumeMounts"), podbridge.CodeTooLarge, "The mounts' paths would not fit in the 64 KiB of the container's labels. Use fewer mounts.")
	}
	return labels
}
