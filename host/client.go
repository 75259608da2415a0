package host

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// requestTimeout bounds a request to the API server that is tried again.
const requestTimeout = 30 * time.Second

// NewClient returns a client of the cluster that kubectl would talk to: that of
// $KUBECONFIG, of ~/.kube/config, or in which this process runs. The API server sets its
// pace. A client with client-go's defaults writes only five statuses a second.
func NewClient() (kubernetes.Interface, error) {
	config, err := loadConfig()
	if err != nil {
		return nil, err
	}
	return kubernetes.NewForConfig(config)
}

// NewNodeClient is [NewClient] for an account that may act as system:node:NAME. The Node
// authorizer and NodeRestriction then hold it to that node's pods and what they name. It is
// the account itself that holds the leader's Lease, since NodeRestriction allows a node no
// Lease but its heartbeat.
func NewNodeClient(name string) (kubernetes.Interface, error) {
	config, err := loadConfig()
	if err != nil {
		return nil, err
	}
	account, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	config.Impersonate = rest.ImpersonationConfig{UserName: "system:node:" + name, Groups: []string{user.NodesGroup}}
	node, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return nodeClient{node, account}, nil
}

func loadConfig() (*rest.Config, error) {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("KUBECONFIG: %w", err)
	}
	config.QPS = -1
	return config, nil
}

type nodeClient struct {
	kubernetes.Interface
	account kubernetes.Interface
}

// accountOf returns a client that does not act as the node, for what NodeRestriction forbids.
func accountOf(client kubernetes.Interface) kubernetes.Interface {
	if node, ok := client.(nodeClient); ok {
		return node.account
	}
	return client
}

func (c nodeClient) CoordinationV1() coordinationclient.CoordinationV1Interface {
	return nodeLeases{c.Interface.CoordinationV1(), c.account.CoordinationV1()}
}

type nodeLeases struct {
	coordinationclient.CoordinationV1Interface
	account coordinationclient.LeasesGetter
}

func (c nodeLeases) Leases(namespace string) coordinationclient.LeaseInterface {
	if namespace == v1.NamespaceNodeLease {
		return c.CoordinationV1Interface.Leases(namespace)
	}
	return c.account.Leases(namespace)
}
