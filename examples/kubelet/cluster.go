package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"

	"github.com/virtual-kubelet/virtual-kubelet/node/nodeutil"
	authv1 "k8s.io/api/authentication/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/record"

	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
)

// cluster is the provider's link to the API server, and its provider.Source.
// It caches the node's pods and the Services, and gets other objects when a pod needs them.
type cluster struct {
	o        *options
	client   kubernetes.Interface
	pods     coreinformers.PodInformer
	objects  coreinformers.Interface
	recorder record.EventRecorder
}

// connect returns once the caches are full.
func connect(ctx context.Context, o *options) (*cluster, error) {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("KUBECONFIG: %w", err)
	}
	config.QPS = -1 // The API server sets the pace, not client-go's 5 calls a second.
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	// An informer would wait for ever on a wrong address or missing rights.
	if _, err := client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + o.node, Limit: 1}); err != nil {
		return nil, fmt.Errorf("listing the node's pods: %w", err)
	}
	// The node gets many findings with one reason, which the defaults would merge or drop.
	events := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{MaxEvents: 100, BurstSize: 100}))
	events.StartRecordingToSink(&corev1.EventSinkImpl{Interface: client.CoreV1().Events("")})
	c := &cluster{
		o:        o,
		client:   client,
		pods:     informers.NewSharedInformerFactoryWithOptions(client, 0, nodeutil.PodInformerFilter(o.node)).Core().V1().Pods(),
		objects:  informers.NewSharedInformerFactory(client, 0).Core().V1(),
		recorder: events.NewRecorder(scheme.Scheme, v1.EventSource{Component: "podbridge", Host: o.node}),
	}
	caches := []cache.SharedIndexInformer{c.pods.Informer(), c.objects.Services().Informer()}
	if o.resolveEnv {
		caches = append(caches, c.objects.ConfigMaps().Informer(), c.objects.Secrets().Informer())
	}
	for _, informer := range caches {
		go informer.RunWithContext(ctx)
		if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
			return nil, ctx.Err()
		}
	}
	return c, nil
}

func (c *cluster) pod(namespace, name string) (*v1.Pod, error) {
	return c.pods.Lister().Pods(namespace).Get(name)
}

// publish shows findings and the provider's other news in kubectl describe.
func (c *cluster) publish(e provider.Event) {
	if e.Pod != nil {
		c.recorder.Event(e.Pod, e.Type, e.Reason, e.Message)
		return
	}
	slog.Info(e.Reason, "message", e.Message) // It comes once, and events expire.
	node := &v1.ObjectReference{Kind: "Node", Name: c.o.node, UID: types.UID(c.o.node)}
	c.recorder.Event(node, e.Type, e.Reason, e.Message)
}

func (c *cluster) ConfigMap(ctx context.Context, namespace, name string) (*v1.ConfigMap, error) {
	return c.client.CoreV1().ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{})
}

func (c *cluster) Secret(ctx context.Context, namespace, name string) (*v1.Secret, error) {
	return c.client.CoreV1().Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
}

func (c *cluster) Claim(ctx context.Context, namespace, name string) (*v1.PersistentVolumeClaim, error) {
	return c.client.CoreV1().PersistentVolumeClaims(namespace).Get(ctx, name, metav1.GetOptions{})
}

func (c *cluster) Volume(ctx context.Context, name string) (*v1.PersistentVolume, error) {
	return c.client.CoreV1().PersistentVolumes().Get(ctx, name, metav1.GetOptions{})
}

func (c *cluster) Services(_ context.Context, namespace string) ([]*v1.Service, error) {
	return c.objects.Services().Lister().Services(namespace).List(labels.Everything())
}

// Token returns a service-account token that ends with the pod, if not sooner.
func (c *cluster) Token(ctx context.Context, pod *v1.Pod, want plan.Token) (string, error) {
	request := &authv1.TokenRequest{Spec: authv1.TokenRequestSpec{
		ExpirationSeconds: new(cmp.Or(int64(c.o.tokenLifetime.Seconds()), want.ExpirationSeconds)),
		BoundObjectRef:    &authv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
	}}
	if want.Audience != "" {
		request.Spec.Audiences = []string{want.Audience}
	}
	account := cmp.Or(pod.Spec.ServiceAccountName, "default")
	answer, err := c.client.CoreV1().ServiceAccounts(pod.Namespace).CreateToken(ctx, account, request, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return answer.Status.Token, nil
}
