// Package settings reads the file that the podbridge command and the kubelet take as --config.
// Each of its sections is a Config type of this module, and takes that type's JSON names.
package settings

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"go.yaml.in/yaml/v4"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/hyper"
	"github.com/podbridge/podbridge/imagefacts"
	"github.com/podbridge/podbridge/internal/yamlnode"
	"github.com/podbridge/podbridge/manifest"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/zun"
)

// File is the content of a settings file.
type File struct {
	Node   plan.Node        `json:"node"`
	Policy podbridge.Policy `json:"policy"`
	ECI    eci.Config       `json:"eci"`
	Zun    zun.Config       `json:"zun"`
	Nomad  nomad.Config     `json:"nomad"`
	Docker docker.Config    `json:"docker"`
	Hyper  hyper.Config     `json:"hyper"`
	// RegistryMirrors holds, by a registry's host or "*", the URLs that are asked in its place
	// for facts about images.
	RegistryMirrors map[string][]string `json:"registryMirrors"`
}

// Read lays the file at path over what cfg holds already, such as settings from the environment.
// An empty path stands for no file. An error names the line and the setting.
func (cfg *File) Read(path string) error {
	cfg.Hyper.Dialect = hyper.HyperSh
	if path == "" {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("--config: %w", err)
	}
	defer file.Close()
	data, err := yamlnode.ReadAll(file)
	if err != nil {
		return fmt.Errorf("--config: %w", err)
	}
	docs, problem := yamlnode.Parse(data)
	var problems []yamlnode.Problem
	switch {
	case problem != nil:
		problems = append(problems, *problem)
	case len(docs) == 0:
	case yamlnode.Get(docs[0], "kind") != nil:
		problems = append(problems, yamlnode.Problem{Line: docs[0].Line, Message: "this is a Kubernetes object; --config takes podbridge's own settings"})
	case len(docs) > 1:
		problems = append(problems, yamlnode.Problem{Line: docs[1].Line, Message: "a second document; the settings must be in one"})
	default:
		problems = new(yamlnode.Decoder).Decode(docs[0], cfg)
		if problems == nil {
			problems = cfg.validate(docs[0])
		}
	}
	var errs []error
	for _, p := range problems {
		errs = append(errs, &manifest.Error{Position: manifest.Position{File: path, Line: p.Line}, Field: p.Field, Message: p.Message})
	}
	return errors.Join(errs...)
}

// validate checks every section, also those of back ends that this run does not use.
func (cfg *File) validate(doc *yaml.Node) []yamlnode.Problem {
	var problems []yamlnode.Problem
	report := func(field, message string) {
		problems = append(problems, yamlnode.Problem{Line: yamlnode.Line(doc, field), Field: field, Message: message})
	}
	// The text of a wrong setting is "package: setting: what is wrong".
	check := func(section string, err error) {
		if err != nil {
			_, text, _ := strings.Cut(err.Error(), ": ")
			setting, message, _ := strings.Cut(text, ": ")
			report(section+"."+setting, message)
		}
	}
	if err := (plan.Options{Node: cfg.Node}).Validate(); err != nil {
		field, message, _ := strings.Cut(err.Error(), ": ")
		report(field, message)
	}
	if name := cfg.Node.Name; name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		report("node.name", "must be at most 253 lower-case letters, digits, and inner hyphens and dots")
	}
	for _, list := range []struct {
		name    string
		entries []string
	}{{"allow", cfg.Policy.Allow}, {"refuse", cfg.Policy.Refuse}} {
		for i, entry := range list.entries {
			if problem := PatternProblem(entry); problem != "" {
				report(fmt.Sprintf("policy.%s[%d]", list.name, i), problem)
			}
		}
	}
	if _, err := imagefacts.New(imagefacts.Options{Mirrors: cfg.RegistryMirrors}); err != nil {
		field, message, _ := strings.Cut(err.Error(), ": ")
		report(field, message)
	}
	check("eci", cfg.ECI.Validate())
	check("zun", cfg.Zun.Validate())
	check("nomad", cfg.Nomad.Validate())
	check("docker", cfg.Docker.Validate())
	check("hyper", cfg.Hyper.Validate())
	const noDialect = "leave it out; the section's name is the dialect"
	if cfg.Docker.Dialect != "" {
		report("docker.dialect", noDialect)
	}
	if cfg.Hyper.Dialect != hyper.HyperSh {
		report("hyper.dialect", noDialect)
	}
	return problems
}

// PatternProblem says what is wrong with an entry of a policy, or is empty.
func PatternProblem(entry string) string {
	validate := func(entry string) error { return podbridge.Policy{Allow: []string{entry}}.Validate() }
	err := validate(entry)
	if err == nil {
		return ""
	}
	problem := strings.TrimPrefix(err.Error(), "policy: ")
	// People write the path as it is in their workload, or leave out its start.
	_, inTemplate, _ := strings.Cut(entry, "template.")
	for _, meant := range []string{inTemplate, "spec." + entry} {
		if meant != "" && entry != "" && validate(meant) == nil {
			return fmt.Sprintf("%s; did you mean %q?", problem, meant)
		}
	}
	return problem
}
