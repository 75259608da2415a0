package zuntest

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A rule checks one decoded JSON value, found under the given key.
//
// The rules are Zun's, but stricter wherever Zun lets through what it then
// ignores or trips over: null, numbers written as strings, unknown keys in
// metadata, spec and volumes, and anything at all in an init container.
type rule func(key string, v any) error

var (
	nameRule     = text(2, 255, `^[a-zA-Z0-9][a-zA-Z0-9_.-]+$`)
	anyText      = text(0, math.MaxInt, ``)
	shortText    = text(1, 255, ``)
	imageRule    = text(2, 255, `[a-zA-Z0-9][a-zA-Z0-9_.-]`)
	hostnameRule = text(1, 255, `^[a-zA-Z0-9._-]*$`)
	cpuRule      = number(0.1, 16, false)
	memoryRule   = number(4, 8192, true)
	portRule     = number(0, 65535, true)

	containerRule = fields(map[string]rule{
		"name":            nameRule,
		"image":           imageRule,
		"command":         listOf(anyText),
		"args":            listOf(anyText),
		"env":             mapOf(anyText),
		"workDir":         anyText,
		"imagePullPolicy": oneOf("Always", "IfNotPresent", "Never", "always", "ifnotpresent", "never"),
		"stdin":           boolean,
		"tty":             boolean,
		"resources": fields(map[string]rule{
			"requests": fields(map[string]rule{"cpu": cpuRule, "memory": memoryRule}),
		}, "requests"),
		"ports": listOf(fields(map[string]rule{
			"name": nameRule, "containerPort": portRule, "hostPort": portRule, "protocol": oneOf("TCP", "UDP"),
		}, "containerPort")),
		"volumeMounts": listOf(fields(map[string]rule{
			"name": nameRule, "mountPath": anyText, "readOnly": boolean,
		}, "name", "mountPath")),
	}, "image")

	volumeRule = fields(map[string]rule{
		"name": nameRule,
		"cinder": fields(map[string]rule{
			"volumeID": text(36, 36, ``), "size": number(1, math.MaxInt32, true), "autoRemove": boolean,
		}),
	}, "name", "cinder")

	restartRule = oneOf("Always", "OnFailure", "Never")

	templateRule = fields(map[string]rule{
		"kind":             oneOf("capsule", "Capsule"),
		"capsuleVersion":   oneOf("beta", "Beta"),
		"restartPolicy":    restartRule,
		"availabilityZone": shortText,
		"metadata":         fields(map[string]rule{"name": nameRule, "labels": mapOf(anyText), "annotations": mapOf(anyText)}),
		"spec": fields(map[string]rule{
			"restartPolicy":  restartRule,
			"initContainers": listOf(containerRule),
			"containers":     listOf(containerRule),
			"volumes":        listOf(volumeRule),
		}, "containers"),
	}, "kind", "metadata", "spec")
)

// plainRule checks a request to create a plain container. It leaves out the keys that only
// an administrator may send, such as privileged and image_pull_policy.
func plainRule(minor int) rule {
	known := map[string]rule{
		"name":              nameRule,
		"image":             imageRule,
		"command":           listOf(anyText),
		"environment":       mapOf(anyText),
		"labels":            mapOf(anyText),
		"workdir":           text(0, 255, ``),
		"hostname":          hostnameRule,
		"cpu":               cpuRule,
		"memory":            memoryRule,
		"interactive":       boolean,
		"tty":               boolean,
		"availability_zone": shortText,
		"registry":          shortText,
		"security_groups":   listOf(shortText),
		"nets":              listOf(fields(map[string]rule{"network": shortText}, "network")),
		"mounts":            listOf(fields(map[string]rule{"source": anyText, "destination": anyText, "type": oneOf("volume", "bind")}, "source", "destination")),
		"restart_policy":    fields(map[string]rule{"Name": oneOf("no", "always", "on-failure", "unless-stopped")}, "Name"),
	}
	if minor >= 40 {
		known["entrypoint"] = listOf(anyText)
	}
	return fields(known, "image")
}

// violation words an error as Zun does, offending value and all.
func violation(key string, v any, keyword, problem string) error {
	return fmt.Errorf("%s '%s'.Value: '%s'. %[3]s %s\n\nFailed validating '%s' in schema:\n\nOn instance:\n    %[3]s",
		"Invalid input for field", key, repr(v), problem, keyword)
}

// repr quotes roughly as Python does, so that an echoed string is not always
// the string that was sent.
func repr(v any) string {
	b, _ := json.Marshal(v) // It came from JSON.
	return strings.ReplaceAll(string(b), `"`, `'`)
}

func fields(known map[string]rule, required ...string) rule {
	return func(key string, v any) error {
		obj, ok := v.(object)
		if !ok {
			return violation(key, v, "type", "is not of type 'object'")
		}
		for _, name := range required {
			if _, ok := obj[name]; !ok {
				return violation(key, v, "required", "lacks the required property '"+name+"'")
			}
		}
		for _, name := range slices.Sorted(maps.Keys(obj)) {
			if known[name] == nil {
				return violation(key, v, "additionalProperties", "has the unexpected property '"+name+"'")
			}
			if err := known[name](name, obj[name]); err != nil {
				return err
			}
		}
		return nil
	}
}

func mapOf(each rule) rule {
	return func(key string, v any) error {
		obj, _ := v.(object)
		known := make(map[string]rule, len(obj))
		for name := range obj {
			known[name] = each
		}
		return fields(known)(key, v)
	}
}

func listOf(each rule) rule {
	return func(key string, v any) error {
		list, ok := v.([]any)
		if !ok {
			return violation(key, v, "type", "is not of type 'array'")
		}
		for i, item := range list {
			if err := each(strconv.Itoa(i), item); err != nil {
				return err
			}
		}
		return nil
	}
}

func text(least, most int, pattern string) rule {
	re := regexp.MustCompile(pattern)
	return func(key string, v any) error {
		s, ok := v.(string)
		switch n := utf8.RuneCountInString(s); {
		case !ok:
			return violation(key, v, "type", "is not of type 'string'")
		case n < least:
			return violation(key, v, "minLength", "is too short")
		case n > most:
			return violation(key, v, "maxLength", "is too long")
		case !re.MatchString(s):
			return violation(key, v, "pattern", "does not match '"+pattern+"'")
		}
		return nil
	}
}

func number(least, most float64, whole bool) rule {
	return func(key string, v any) error {
		switch n, ok := v.(float64); {
		case !ok:
			return violation(key, v, "type", "is not of type 'number'")
		case whole && n != math.Trunc(n):
			return violation(key, v, "type", "is not of type 'integer'")
		case n < least:
			return violation(key, v, "minimum", fmt.Sprint("is less than the minimum of ", least))
		case n > most:
			return violation(key, v, "maximum", fmt.Sprint("is greater than the maximum of ", most))
		}
		return nil
	}
}

func oneOf(values ...string) rule {
	return func(key string, v any) error {
		if s, _ := v.(string); !slices.Contains(values, s) {
			return violation(key, v, "enum", "is not one of "+repr(values))
		}
		return nil
	}
}

func boolean(key string, v any) error {
	if _, ok := v.(bool); !ok {
		return violation(key, v, "type", "is not of type 'boolean'")
	}
	return nil
}
