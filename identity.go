package podbridge

import (
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"encoding/binary"
	"iter"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Identity names one pod on one node of one cluster. A pod that is re-created under
// the same name has another UID, and so another identity. An empty Cluster stands
// for [DefaultCluster].
type Identity struct {
	Cluster   string    `json:"cluster"`
	Node      string    `json:"node"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
	// ClusterUID is the UID of the cluster's namespace kube-system. It tells apart clusters
	// of one name, and is in a workload's labels but not in its name. It is empty on the
	// workloads of a host that does not know it.
	ClusterUID types.UID `json:"clusterUID,omitempty"`
}

// DefaultCluster is the name of a cluster that was given none.
const DefaultCluster = "default"

// Names and labels stay on users' running workloads, so every later release must
// read this format.
const (
	labelFormat     = "podbridge.format"
	labelOwner      = "podbridge.owner"
	labelCluster    = "podbridge.cluster"
	labelClusterUID = "podbridge.cluster-uid"
	labelNode       = "podbridge.node"
	labelNamespace  = "podbridge.namespace"
	labelName       = "podbridge.name"
	labelUID        = "podbridge.uid"

	formatVersion = "1"
	maxLabelValue = 128
	digestLength  = 16
)

// IdentityOf returns the identity of a pod on the given node. An empty cluster or
// namespace becomes "default", and an empty node the pod's spec.nodeName.
func IdentityOf(cluster, node string, pod *v1.Pod) Identity {
	return Identity{
		Cluster:   cmp.Or(cluster, DefaultCluster),
		Node:      cmp.Or(node, pod.Spec.NodeName),
		Namespace: cmp.Or(pod.Namespace, v1.NamespaceDefault),
		Name:      pod.Name,
		UID:       pod.UID,
	}
}

// String returns "namespace/name".
func (id Identity) String() string { return id.Namespace + "/" + id.Name }

func (id Identity) cluster() string { return cmp.Or(id.Cluster, DefaultCluster) }

// OwnedBy reports whether the pod belongs to the given cluster and node.
func (id Identity) OwnedBy(cluster, node string) bool {
	return id.cluster() == cmp.Or(cluster, DefaultCluster) && id.Node == node
}

// WorkloadName returns a name for the pod's workload: as much of "namespace-name"
// as fits in maxLen, then a digest of the whole identity. It is made of a-z, 0-9
// and inner hyphens. The digest's 16 characters are never cut.
func (id Identity) WorkloadName(maxLen int) string {
	sum := digest(id.cluster(), id.Node, id.Namespace, id.Name, string(id.UID))
	readable := strings.Map(func(r rune) rune {
		switch {
		case 'a' <= r && r <= 'z', '0' <= r && r <= '9':
			return r
		case 'A' <= r && r <= 'Z':
			return r - 'A' + 'a'
		}
		return '-'
	}, id.Namespace+"-"+id.Name)
	readable = strings.Trim(readable[:max(0, min(len(readable), maxLen-digestLength-1))], "-")
	if readable == "" {
		return sum
	}
	return readable + "-" + sum
}

// OwnerLabel returns the one label that all workloads of a cluster's node share, for
// a back end's list filter.
func OwnerLabel(cluster, node string) (key, value string) {
	return labelOwner, digest(cmp.Or(cluster, DefaultCluster), node)
}

// Labels returns labels that hold the exact identity and a format version. Values
// are query-escaped, never empty and at most 128 characters long: a longer one goes
// on under the keys "<key>.2", "<key>.3" and so on.
func (id Identity) Labels() map[string]string {
	labels := make(map[string]string, 8)
	for key, value := range id.AllLabels() {
		labels[key] = value
	}
	return labels
}

// AllLabels yields what [Identity.Labels] returns, sorted by key, and makes no map.
func (id Identity) AllLabels() iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		_ = putLabel(yield, labelCluster, id.cluster()) &&
			putLabel(yield, labelClusterUID, string(id.ClusterUID)) &&
			yield(labelFormat, formatVersion) &&
			putLabel(yield, labelName, id.Name) &&
			putLabel(yield, labelNamespace, id.Namespace) &&
			putLabel(yield, labelNode, id.Node) &&
			yield(OwnerLabel(id.Cluster, id.Node)) &&
			putLabel(yield, labelUID, string(id.UID))
	}
}

// IdentityFromLabels reads what [Identity.Labels] wrote, and ignores other labels.
// It reports false for a workload that is not this library's, or whose format is
// newer than this release.
func IdentityFromLabels(labels map[string]string) (Identity, bool) {
	if labels[labelFormat] != formatVersion {
		return Identity{}, false
	}
	ok := true
	get := func(key string) string {
		escaped := labels[key]
		for n := 2; len(escaped) == (n-1)*maxLabelValue; n++ {
			escaped += labels[key+"."+strconv.Itoa(n)]
		}
		value, err := url.QueryUnescape(escaped)
		ok = ok && err == nil
		return value
	}
	id := Identity{get(labelCluster), get(labelNode), get(labelNamespace), get(labelName), types.UID(get(labelUID)), types.UID(get(labelClusterUID))}
	if !ok || id.Cluster == "" {
		return Identity{}, false
	}
	return id, true
}

// putLabel yields a value's labels, sorted by key, and reports whether to go on.
func putLabel(yield func(key, value string) bool, key, value string) bool {
	value = url.QueryEscape(value)
	if len(value) <= maxLabelValue {
		return value == "" || yield(key, value)
	}
	parts := map[string]string{key: value[:maxLabelValue]}
	for from := maxLabelValue; from < len(value); from += maxLabelValue {
		parts[key+"."+strconv.Itoa(len(parts)+1)] = value[from:min(len(value), from+maxLabelValue)]
	}
	for _, key := range slices.Sorted(maps.Keys(parts)) {
		if !yield(key, parts[key]) {
			return false
		}
	}
	return true
}

var lowerBase32 = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567")

// digest returns the first 80 bits of the SHA-256 of the parts, each preceded by
// its length so that no two lists run together.
func digest(parts ...string) string {
	data := make([]byte, 0, 256)
	for _, part := range parts {
		data = append(binary.BigEndian.AppendUint32(data, uint32(len(part))), part...)
	}
	sum := sha256.Sum256(data)
	var text [digestLength]byte
	lowerBase32.Encode(text[:], sum[:digestLength*5/8])
	return string(text[:])
}
