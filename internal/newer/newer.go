// Package newer reads the fields of a pod that k8s.io/api gained after v0.33.
//
// The library compiles with v0.33, so it can't name them. A program that is built with a later
// version has them, and they are found here by reflection. Where the version lacks a field, no
// pod can set it, and its reader gives the zero value.
package newer

import (
	"encoding/json"
	"reflect"

	v1 "k8s.io/api/core/v1"
)

// Each of these reads one field.
var (
	HostnameOverride = reader[v1.PodSpec, string]("HostnameOverride")
	RestartRules     = reader[v1.Container, []RestartRule]("RestartPolicyRules")
	FileKeyRef       = reader[v1.EnvVarSource, *struct{}]("FileKeyRef")
	HTTPProtocol     = reader[v1.HTTPGetAction, string]("Protocol")
	GRPCMode         = reader[v1.GRPCAction, string]("Mode")
	BindMountOptions = reader[v1.VolumeMount, []string]("BindMountOptions")
	EmptyDirMode     = reader[v1.EmptyDirVolumeSource, *int32]("Mode")
	PodCertificate   = reader[v1.VolumeProjection, *struct{}]("PodCertificate")

	ConfigMapUser    = reader[v1.ConfigMapVolumeSource, *int64]("DefaultUser")
	SecretUser       = reader[v1.SecretVolumeSource, *int64]("DefaultUser")
	DownwardUser     = reader[v1.DownwardAPIVolumeSource, *int64]("DefaultUser")
	ProjectedUser    = reader[v1.ProjectedVolumeSource, *int64]("DefaultUser")
	KeyUser          = reader[v1.KeyToPath, *int64]("User")
	DownwardFileUser = reader[v1.DownwardAPIVolumeFile, *int64]("User")
	TokenUser        = reader[v1.ServiceAccountTokenProjection, *int64]("User")
)

// RestartRule is an item of a container's restartPolicyRules.
type RestartRule struct {
	Action    string     `json:"action"`
	ExitCodes *ExitCodes `json:"exitCodes,omitempty"`
}

// ExitCodes is the condition of a [RestartRule]. The operator is "In" or "NotIn".
type ExitCodes struct {
	Operator string  `json:"operator"`
	Values   []int32 `json:"values,omitempty"`
}

// lacking is set while the readers are made, and never afterwards.
var lacking bool

// Complete reports whether k8s.io/api has all of these fields. Tests that set one need that.
func Complete() bool { return !lacking }

// reader returns a function that gives a copy of the named field. The copy is made through
// JSON, whose form stays the same in every version.
func reader[Owner, Value any](name string) func(*Owner) Value {
	field, exists := reflect.TypeFor[Owner]().FieldByName(name)
	lacking = lacking || !exists
	return func(owner *Owner) (none Value) {
		if !exists {
			return none
		}
		given := reflect.ValueOf(owner).Elem().FieldByIndex(field.Index)
		if given.IsZero() {
			return none
		}
		var value Value
		text, _ := json.Marshal(given.Interface()) // The API's types always marshal.
		_ = json.Unmarshal(text, &value)           // Kubernetes never changes a field's JSON.
		return value
	}
}
