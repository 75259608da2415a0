package nomad

import (
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/plan"
)

// setImage takes a name that is escaped already. A kubelet never runs an image's HEALTHCHECK.
func (k *task) setImage(image string) {
	k.Config["image"], k.Config["image_pull_timeout"] = image, podjob.PullTimeout
	k.Config["healthchecks"] = []map[string]any{{"disable": true}}
}

func (k *task) image() {
	c := k.c
	image := k.t.CheckNonRoot(c).Pin(c.Image.Take(k.t))
	if _, digest, ok := strings.Cut(image, "@"); ok {
		// Given a tag and a digest, the driver would pull the tag.
		image = (&plan.ImageFacts{Digest: digest}).Pin(image)
		k.job.Meta[podjob.MetaImageID+k.Name] = k.uninterpolated(image)
	} else {
		k.t.Approximate(c.Image.Field.NodeScope(), podbridge.CodeUnobservable, "Nomad does not tell which image it pulled, so the status has no imageID. Name the image by digest to have one.")
	}
	k.job.Meta[podjob.MetaImage+k.Name] = k.uninterpolated(c.Image.Value)
	k.setImage(k.hcl(c.Image.Field, image))
	if k.duties.Has(podbridge.DutyImages) {
		k.envFromGate(podjob.PullTemplate(k.jobID, k.Name))
		template := k.render(privateDir+"image", podjob.ImageTemplate(k.jobID, k.Name))
		template.Envvars, template.ChangeMode, template.Splay = ptr.To(true), ptr.To("restart"), ptr.To(time.Duration(0))
		// The task's first start waits for this too.
		template.Wait = &api.WaitConfig{Min: ptr.To(time.Millisecond), Max: ptr.To(time.Second)}
	}
	switch policy := c.PullPolicy.Take(k.t); {
	case policy == v1.PullAlways:
		k.Config["force_pull"] = true
	case policy == v1.PullNever:
		k.t.Drop(c.PullPolicy.Field, podbridge.CodeUnsupported, "Nomad pulls an image that the machine lacks. Name the image by digest to be sure of its content.")
	case latest(image):
		k.t.Approximate(c.PullPolicy.Field, podbridge.CodeDiffers, "Nomad pulls the tag latest at every start, even if the image is present. Use another tag.")
	}
	if len(c.Credentials) == 0 {
		return
	}
	// Nomad tries one login. The others are left over.
	login, carriers := c.Credentials[0], k.env.carriers
	k.Config["auth"] = []map[string]any{{
		"username":       k.configText(login.Field, login.Username),
		"password":       k.configText(login.Field, login.Password),
		"server_address": k.hcl(login.Field, login.Registry),
	}}
	k.hideCarriers(carriers)
	k.t.Approximate(login.Field, podbridge.CodeDiffers,
		"Nomad keeps the login that the pod was created with. If another namespace has used this repository too, the registry is asked at every start, so a restart fails once the login has expired.")
}

func latest(image string) bool {
	name := image[strings.LastIndexByte(image, '/')+1:]
	return !strings.Contains(name, "@") && (!strings.Contains(name, ":") || strings.HasSuffix(name, ":latest"))
}

// entrypoint sets what a docker task runs. The driver's "command" is not used, since it
// would follow the image's ENTRYPOINT.
func (k *task) entrypoint() {
	c := k.c
	if c.Command.Set() {
		k.Config["entrypoint"] = k.words(c.Command)
	}
	if words := c.Command.Value; len(words) == 1 && words[0].Reveal() == "" && words[0].Deferred() == nil {
		k.t.Refuse(c.Command.Field, podbridge.CodeAltered, "Docker takes an empty command to mean that the args are the program. Name the program.")
	}
	if c.Args.Set() {
		k.Config["args"] = k.words(c.Args)
	}
	if c.WorkingDir.Set() {
		k.Config["work_dir"] = k.hcl(c.WorkingDir.Field, c.WorkingDir.Take(k.t))
	}
	if c.Stdin.Take(k.t) {
		k.Config["interactive"] = true
	}
	if c.TTY.Take(k.t) {
		k.Config["tty"] = true
	}
}

// command sets what a task without an image runs.
func (k *task) command() {
	c := k.c
	k.t.Drop(c.Image.Field.NodeScope(), podbridge.CodeIgnored,
		"The "+k.cfg.Driver+" driver uses no image: commands run from the Nomad machine's own files, and inherit its agent's env.")
	k.t.Done(c.PullPolicy.Field)
	words := append(k.words(c.Command), k.words(c.Args)...)
	if !c.Command.Set() {
		k.t.Refuse(c.Field.Child("command"), podbridge.CodeUnsupported,
			"The "+k.cfg.Driver+" driver uses no image, so there is no ENTRYPOINT to run. Give the container a command.")
	}
	if len(words) == 0 {
		// Where the refusal is waived, the task fails as one whose program is missing.
		words = []string{""}
	}
	k.Config["command"] = words[0]
	if len(words) > 1 {
		k.Config["args"] = words[1:]
	}
}

func (k *task) words(list plan.Part[[]plan.Text]) []string {
	words := make([]string, len(list.Take(k.t)))
	for i, word := range list.Value {
		words[i] = k.configText(list.Field, word)
	}
	return words
}
